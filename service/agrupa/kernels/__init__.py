"""The numerical algorithms: arrays in, arrays out, with no messages and no policy."""
