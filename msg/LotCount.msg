# The number of vacant slots in a lot or zone, as counted by a barrier or a data feed.

# A stamp of zero means the time of arrival.
std_msgs/Header header
# Name of the lot or zone.
string lot
float64 free
float64 capacity
