# The probability that each slot of the layer is vacant at future times.

std_msgs/Header header
# Forecast horizons, relative to header.stamp.
float64[] horizons_s
SlotForecast[] forecasts
