"""One job from start to end, for any shell: load the kernels, read the request, analyse, write the response."""
