"""One step, written once over arrays: which instances remain, and what they may draw."""
