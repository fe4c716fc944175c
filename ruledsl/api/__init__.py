"""The Python interface: `KnowledgeBase`, and the functions that make one."""
