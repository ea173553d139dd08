"""The read-only pages and JSON API, and the server around them. Needs dpops[web]."""
