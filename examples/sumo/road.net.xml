<!-- One straight carriageway, whose lanes lie where those of the ALKS road do. -->
<net version="1.20">
  <location netOffset="0,0" convBoundary="0,-13.25,1000,-2.75" origBoundary="0,-13.25,1000,-2.75" projParameter="!"/>
  <edge id="road" from="start" to="end" priority="1">
    <lane id="road_0" index="0" speed="36" length="1000" width="3.5" shape="0,-11.5 1000,-11.5"/>
    <lane id="road_1" index="1" speed="36" length="1000" width="3.5" shape="0,-8 1000,-8"/>
    <lane id="road_2" index="2" speed="36" length="1000" width="3.5" shape="0,-4.5 1000,-4.5"/>
  </edge>
  <junction id="start" type="dead_end" x="0" y="-2.75" incLanes="" intLanes=""/>
  <junction id="end" type="dead_end" x="1000" y="-2.75" incLanes="road_0 road_1 road_2" intLanes=""/>
</net>
