"""Prefect's and MLflow's servers, and the state and artifacts of flow runs."""
