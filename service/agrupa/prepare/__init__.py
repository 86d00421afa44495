"""From a typed table to points under a measure, by fitted steps that a model stores."""
