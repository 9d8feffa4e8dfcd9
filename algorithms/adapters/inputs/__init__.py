"""From layers and parameter values to a job's inputs."""
