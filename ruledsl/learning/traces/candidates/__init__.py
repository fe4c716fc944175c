"""What a rule could say: terms and conditions, and where in a log they hold."""
