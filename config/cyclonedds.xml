<?xml version="1.0" encoding="UTF-8"?>
<!-- Cyclone DDS's default socket buffer is smaller than one raw image. Linux caps this one at net.core.rmem_max.
     It is asked for as `max`, since a `min` that the kernel refuses would keep the nodes from starting. -->
<CycloneDDS xmlns="https://cdds.io/config">
  <Domain Id="any">
    <General>
      <MaxMessageSize>65500B</MaxMessageSize>
    </General>
    <Internal>
      <SocketReceiveBufferSize max="32MiB"/>
      <Watermarks>
        <WhcHigh>500kB</WhcHigh>
      </Watermarks>
    </Internal>
  </Domain>
</CycloneDDS>
