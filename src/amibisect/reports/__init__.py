"""Everything written for sharing: HTML, Markdown, JSON, redaction and posting to an issue."""
