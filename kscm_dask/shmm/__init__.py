"""The spatial hidden Markov model (SHMM) of Wang and Ip: classes, their combiner and block keywords."""
