"""One result, many formats: terminal, HTML, digest, charts and GitOps exports."""
