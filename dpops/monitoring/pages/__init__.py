"""HTML pages rendered from templates. Text is escaped, and pages load no other resource."""
