"""What results look like: a few kinds of part, drawn as text, as HTML or as a data frame."""
