"""Train and score over HTTP. The client finds the service by GMM_URL and GMM_API_KEY."""

from pathlib import Path

from gmm_client import Client

with Client() as client:
    model = client.train("faithful", Path(__file__).with_name("faithful.csv"))["model"]
    print(f"version {model['version']} has {model['n_components']} components")

    new = [{"eruptions": 3.6, "waiting": 79}, {"eruptions": 1.8, "waiting": 95}]
    scores = client.score("faithful", new)
    for row, flagged in enumerate(scores.is_anomaly):
        print(f"row {row}: p = {scores.p_value[row]:.2g}", "flagged" if flagged else "normal")
