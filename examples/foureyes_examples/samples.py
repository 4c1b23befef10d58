"""The sample workflows as one app, which `foureyes dev` and deploy/compose.yaml run."""

from foureyes import App
from foureyes_examples import assistant, dispute, limit_change, reconcile

app = App()
app.include(limit_change.app)
app.include(reconcile.app)
app.include(assistant.app)
app.include(dispute.app)
