"""The spatial hidden Markov model (SHMM) of Wang and Ip."""
