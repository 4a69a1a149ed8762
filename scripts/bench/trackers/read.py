"""Prints a run's curves as TensorBoard's reader and MLflow's client return them: read.py LOGDIR MLFLOW_URL"""

import json
import sys

from mlflow import MlflowClient
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

logdir, url = sys.argv[1:]
events = EventAccumulator(logdir, size_guidance={"scalars": 0}).Reload()
client = MlflowClient(url)
runs = client.search_runs([client.get_experiment_by_name("hopsmith").experiment_id])
info, data = runs[0].info, runs[0].data


def curve(points):
    return [[point.step, point.value] for point in points]


print(
    json.dumps(
        {
            "tensorboard": {tag: curve(events.Scalars(tag)) for tag in events.Tags()["scalars"]},
            "mlflow": {key: sorted(curve(client.get_metric_history(info.run_id, key))) for key in data.metrics},
            "run": {"count": len(runs), "name": info.run_name, "status": info.status, "seed": data.params["seed"]},
        }
    )
)
