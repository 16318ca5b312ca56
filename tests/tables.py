"""A generated table with a column of every kind, and settings that fit it in a moment."""

import numpy as np
import pandas as pd

QUICK = {"hidden_layer_sizes": (16,), "epochs": 20, "n_members": 2, "random_state": 0}


def houses(rows=300, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "area": random.uniform(30, 2000, rows).round(2),
            "rooms": random.integers(1, 7, rows),
            "town": random.choice(["Ayr", "Bath", "NA", "None", "Köln, Süd"], rows),
            "garden": random.uniform(size=rows) < 0.5,
            "sold": pd.Timestamp("2021-01-01")
            + pd.to_timedelta(random.integers(0, 900, rows), "D"),
            "id": [f"h{i}" for i in range(rows)],
        }
    )
    price = (
        100 * frame.area
        + 20_000 * frame.rooms
        + 80_000 * (frame.town == "Bath")
        + 30_000 * frame.garden
    )
    frame.loc[::17, "rooms"] = np.nan
    return frame, (price + random.normal(0, 5000, rows)).round(1).rename("price")


def grades(price):
    return pd.Series(
        np.select([price < 160_000, price < 250_000], ["low", "None"], "high"), name="grade"
    )
