"""Pictures of nets, as DOT and Mermaid."""
