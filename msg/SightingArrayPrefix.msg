# The leading fields of SightingArray. It is never published: the hub deserialises a SightingArray as this type,
# to skip a repeated message without deserialising its sightings.

std_msgs/Header header
string source
