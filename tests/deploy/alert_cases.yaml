# For `promtool test rules`. Two hosts report on acme, and make one alert. globex stays within bounds.
rule_files: [../../deploy/observability/alerts.yaml]

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="foureyes",instance="host1"}', values: 1 0 1 0 0 0}
      - {series: 'up{job="foureyes",instance="host2"}', values: 1+0x5}
    alert_rule_test:
      - {alertname: FoureyesHostDown, eval_time: 1m}
      - alertname: FoureyesHostDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, job: foureyes, instance: host1}
            exp_annotations: {summary: "host1 is down, or cannot reach its database."}

  - interval: 1m
    input_series:
      - {series: 'up{job="foureyes",instance="host1"}', values: 0+0x6}
      - {series: 'up{job="foureyes",instance="host2"}', values: 1 1 1 1 0 0 0}
    alert_rule_test:
      - {alertname: FoureyesNoHost, eval_time: 3m}
      - alertname: FoureyesNoHost
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No host is serving."}

  - interval: 1m
    input_series:
      - {series: 'foureyes_oldest_wait_seconds{instance="host1",tenant="acme",topic="triage"}', values: 0+60x15}
      - {series: 'foureyes_oldest_wait_seconds{instance="host2",tenant="acme",topic="triage"}', values: 0+60x15}
      - {series: 'foureyes_oldest_wait_seconds{instance="host1",tenant="globex",topic="triage"}', values: 290+0x15}
    alert_rule_test:
      - {alertname: FoureyesBacklogOld, eval_time: 10m}
      - alertname: FoureyesBacklogOld
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, tenant: acme, topic: triage}
            exp_annotations: {summary: "Work for triage in acme has waited over 5 minutes."}

  - interval: 1m
    input_series:
      - {series: 'foureyes_dead_letters{instance="host1",tenant="acme",topic="triage"}', values: 0 0 1}
      - {series: 'foureyes_dead_letters{instance="host2",tenant="acme",topic="triage"}', values: 0 0 1}
      - {series: 'foureyes_dead_letters{instance="host1",tenant="globex",topic="triage"}', values: 0+0x2}
    alert_rule_test:
      - {alertname: FoureyesDeadLetters, eval_time: 1m}
      - alertname: FoureyesDeadLetters
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, tenant: acme, topic: triage}
            exp_annotations: {summary: "triage in acme has dead letters."}

  - interval: 1m
    input_series:
      - {series: 'foureyes_unproven_effects_total{tenant="acme",topic="apply"}', values: _ _ 1+0x80 2}
    alert_rule_test:
      - {alertname: FoureyesUnprovenEffect, eval_time: 1m}
      - alertname: FoureyesUnprovenEffect
        eval_time: 2m
        exp_alerts: &unproven
          - exp_labels: {severity: critical, tenant: acme, topic: apply}
            exp_annotations: {summary: "An effect in acme was refused, as signatures do not prove its approval."}
      - {alertname: FoureyesUnprovenEffect, eval_time: 70m}
      - {alertname: FoureyesUnprovenEffect, eval_time: 83m, exp_alerts: *unproven}

  - interval: 1m
    input_series:
      - {series: 'foureyes_open_gates{instance="host1",tenant="acme"}', values: 1+0x250}
      - {series: 'foureyes_open_gates{instance="host2",tenant="acme"}', values: 1+0x250}
      - {series: 'foureyes_open_gates{instance="host1",tenant="globex"}', values: 1+0x100 0 1+0x150}
    alert_rule_test:
      - {alertname: FoureyesGatesWaiting, eval_time: 3h}
      - alertname: FoureyesGatesWaiting
        eval_time: 4h5m
        exp_alerts:
          - exp_labels: {severity: info, tenant: acme}
            exp_annotations: {summary: "acme has had gates open for 4 hours without a break."}

  - interval: 1m
    input_series:
      - {series: 'foureyes_sealing_lag_seconds{instance="host1",tenant="acme"}', values: 0+60x6}
      - {series: 'foureyes_sealing_lag_seconds{instance="host2",tenant="acme"}', values: 0+60x6}
      - {series: 'foureyes_sealing_lag_seconds{instance="host1",tenant="globex"}', values: 50+0x6}
    alert_rule_test:
      - {alertname: FoureyesSealingLag, eval_time: 3m}
      - alertname: FoureyesSealingLag
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, tenant: acme}
            exp_annotations: {summary: "Records of acme have been unsealed for over a minute."}

  - interval: 1m
    input_series:
      - {series: 'foureyes_audit_alarm{instance="host1",tenant="acme"}', values: 0 0 1}
      - {series: 'foureyes_audit_alarm{instance="host2",tenant="acme"}', values: 0 0 1}
      - {series: 'foureyes_audit_alarm{instance="host1",tenant="globex"}', values: 0+0x2}
    alert_rule_test:
      - {alertname: FoureyesAuditAlarm, eval_time: 1m}
      - alertname: FoureyesAuditAlarm
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, tenant: acme}
            exp_annotations: {summary: "The audit agent refuses to seal the log of acme."}

  - interval: 1m
    input_series:
      - {series: 'foureyes_copy_fault{instance="host1",tenant="acme"}', values: 0 1+0x7}
      - {series: 'foureyes_copy_fault{instance="host1",tenant="globex"}', values: 0 1 1 0+0x5}
      - {series: 'foureyes_stamp_fault{instance="host1",tenant="globex"}', values: 0 1+0x7}
      - {series: 'foureyes_archive_fault{instance="host1",tenant="acme"}', values: 0 1+0x7}
    alert_rule_test:
      - {alertname: FoureyesArchiveFault, eval_time: 4m}
      - alertname: FoureyesArchiveFault
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, tenant: acme}
            exp_annotations: {summary: "Old runs of acme are not being archived."}
      - {alertname: FoureyesCopyFault, eval_time: 4m}
      - {alertname: FoureyesStampFault, eval_time: 4m}
      - alertname: FoureyesCopyFault
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, tenant: acme}
            exp_annotations: {summary: "Checkpoints of acme are not reaching a locked copy."}
      - alertname: FoureyesStampFault
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, tenant: globex}
            exp_annotations: {summary: "Checkpoints of globex are not being stamped."}

  - interval: 1m
    input_series:
      - {series: 'foureyes_pushbacks_total{instance="host1",tenant="acme",limit="rate"}', values: 0+5x15}
      - {series: 'foureyes_pushbacks_total{instance="host2",tenant="acme",limit="rate"}', values: 0+5x15}
      - {series: 'foureyes_pushbacks_total{instance="host1",tenant="globex",limit="rate"}', values: 0 9+0x14}
    alert_rule_test:
      - {alertname: FoureyesPushingBack, eval_time: 8m}
      - alertname: FoureyesPushingBack
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, tenant: acme, limit: rate}
            exp_annotations: {summary: "acme keeps reaching its rate limit."}
