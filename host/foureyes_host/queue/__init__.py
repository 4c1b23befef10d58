"""Deliveries: who is offered them, and what each kind means."""
