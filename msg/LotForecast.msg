# The forecast number of vacant slots in a lot.

# The count from which the forecast was made.
LotCount count
# Forecast horizons, relative to count.header.stamp.
float64[] horizons_s
# Per horizon: the median, and the bounds of an 80% prediction interval.
float64[] free
float64[] low
float64[] high
