"""Simulated occupancy histories: slots with individual time limits and demand, which follow a daily cycle."""

import numpy as np
import pandas as pd

from park_core.history import DAY_S, SATURDAY, Readings

START = pd.Timestamp("2025-03-03")  # a Monday
SLOTS_PER_ZONE = 10


def simulate_stays(slots: int, days: float, seed: int) -> pd.DataFrame:
    """Return a table with the columns slot, arrival, departure and zone, for `slots` slots over `days` days."""
    random = np.random.default_rng(seed)
    time_limits_s = random.choice([900, 3600, 7200], slots // SLOTS_PER_ZONE + 1)
    rows = []
    for slot in range(slots):
        zone = slot // SLOTS_PER_ZONE
        mean_wait_s = random.lognormal(6.5, 0.7)
        time_s = 0.0
        while (time_s := time_s + random.exponential(mean_wait_s)) < days * DAY_S:
            is_weekend = time_s // DAY_S % 7 >= SATURDAY
            demand = np.sin(np.pi * time_s / DAY_S) ** 4 * (0.3 if is_weekend else 1)
            if random.random() < demand:
                duration_s = time_limits_s[zone] * random.lognormal(-0.2, 0.3)
                rows.append((f"{slot:03d}", time_s, time_s + duration_s, f"zone {zone}"))
                time_s += duration_s
    stays = pd.DataFrame(rows, columns=["slot", "arrival", "departure", "zone"])
    for column in ("arrival", "departure"):
        stays[column] = START + pd.to_timedelta(stays[column].round(), "s")
    return stays


def simulate_passes(seed: int, slot_count: int = 30, pass_count: int = 120) -> Readings:
    """Return the readings of a vehicle that passes all slots at irregular intervals.

    Each slot is a two-state Markov chain. The site's mean turnover and the variation between its slots are random.
    """
    random = np.random.default_rng(seed)
    log_rates = random.normal(-7.8, 1.3) + random.uniform(0, 1.8) * random.normal(size=slot_count)
    occupied_logits = random.normal(0.3, 0.8) + random.uniform(0, 1.5) * random.normal(size=slot_count)
    rates_per_s = np.exp(log_rates)
    free_shares = 1 / (1 + np.exp(occupied_logits))
    gaps_s = random.lognormal(random.uniform(4, 7), random.uniform(0, 1), pass_count)
    states = [random.random(slot_count) < free_shares]
    for gap_s in gaps_s[1:]:
        free_probabilities = free_shares + (states[-1] - free_shares) * np.exp(-rates_per_s * gap_s)
        states.append(random.random(slot_count) < free_probabilities)
    slots = np.tile(np.arange(slot_count), pass_count)
    times_s = (random.uniform(0, 7 * DAY_S) + gaps_s.cumsum()).repeat(slot_count)
    return Readings.from_slot_states(slots, slots // SLOTS_PER_ZONE, times_s, times_s, np.ravel(states).astype(float))


def simulate_counts(lots: int, days: int, seed: int) -> pd.DataFrame:
    """Return a table with the columns time, lot, free and capacity, for `lots` lots every half hour."""
    random = np.random.default_rng(seed)
    hours = np.arange(48 * days)[:, None] / 2
    capacities = random.integers(100, 900, lots)
    peak_hours = random.uniform(10, 16, lots)
    weekday_factors = np.where(hours // 24 % 7 >= SATURDAY, 0.5, 1)
    demand = random.uniform(0.5, 1.1, (days, lots)).repeat(48, axis=0) * weekday_factors
    daily_cycle = np.exp(-(((hours % 24 - peak_hours) / 4) ** 2))
    taken = random.poisson(capacities * (0.05 + demand * daily_cycle))
    return pd.DataFrame(
        {
            "time": (START + pd.to_timedelta(hours[:, 0], "h")).repeat(lots),
            "lot": [f"lot {index}" for index in range(lots)] * len(hours),
            "free": (capacities - taken).clip(0).ravel(),
            "capacity": np.tile(capacities, len(hours)),
        }
    )
