# The forecast for one slot.

uint64 slot_id
# One value for each of ForecastArray.horizons_s.
float64[] probability_free
