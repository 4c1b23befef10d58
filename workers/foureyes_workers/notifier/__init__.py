"""Tells webhooks, chats and mailboxes when a gate or a run needs a person. See docs/notifications.md."""
