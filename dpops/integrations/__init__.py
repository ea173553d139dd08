"""Integrations that charge other privacy libraries' training to a dpops budget."""
