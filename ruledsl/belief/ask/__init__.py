"""A consultation: the questions that tell most about a goal, until none could change it."""
