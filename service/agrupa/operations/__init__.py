"""One function per endpoint: options and a table in, a result out."""
