# Every host reads the same gauges from the database, hence `max`. Each has its own counters, hence `sum`.
groups:
  - name: foureyes
    rules:
      - alert: FoureyesHostDown
        expr: up{job="foureyes"} == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is down, or cannot reach its database."

      # Also when no host is discovered at all. The alerts below are blind while this one fires.
      - alert: FoureyesNoHost
        expr: absent(up{job="foureyes"} == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No host is serving.

      - alert: FoureyesBacklogOld
        expr: max by (tenant, topic) (foureyes_oldest_wait_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Work for {{ $labels.topic }} in {{ $labels.tenant }} has waited over 5 minutes."

      - alert: FoureyesDeadLetters
        expr: max by (tenant, topic) (foureyes_dead_letters) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.topic }} in {{ $labels.tenant }} has dead letters."

      - alert: FoureyesUnprovenEffect
        # The counter starts to exist with its first refusal, which `increase` alone would miss.
        expr: >-
          increase(foureyes_unproven_effects_total[1h]) > 0
          or foureyes_unproven_effects_total unless foureyes_unproven_effects_total offset 1h
        labels: {severity: critical}
        annotations:
          summary: "An effect in {{ $labels.tenant }} was refused, as signatures do not prove its approval."

      - alert: FoureyesGatesWaiting
        expr: max by (tenant) (foureyes_open_gates) > 0
        for: 4h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.tenant }} has had gates open for 4 hours without a break."

      - alert: FoureyesSealingLag
        expr: max by (tenant) (foureyes_sealing_lag_seconds) > 60
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Records of {{ $labels.tenant }} have been unsealed for over a minute."

      - alert: FoureyesAuditAlarm
        expr: max by (tenant) (foureyes_audit_alarm) > 0
        labels: {severity: critical}
        annotations:
          summary: "The audit agent refuses to seal the log of {{ $labels.tenant }}."

      - alert: FoureyesCopyFault
        expr: max by (tenant) (foureyes_copy_fault) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Checkpoints of {{ $labels.tenant }} are not reaching a locked copy."

      - alert: FoureyesStampFault
        expr: max by (tenant) (foureyes_stamp_fault) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Checkpoints of {{ $labels.tenant }} are not being stamped."

      - alert: FoureyesArchiveFault
        expr: max by (tenant) (foureyes_archive_fault) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Old runs of {{ $labels.tenant }} are not being archived."

      - alert: FoureyesPushingBack
        expr: sum by (tenant, limit) (rate(foureyes_pushbacks_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.tenant }} keeps reaching its {{ $labels.limit }} limit."
