"""Whether a table has groups, and which: sought on a sample, whatever method is to label the rows."""
