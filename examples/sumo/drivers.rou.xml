<!-- The car-following models at SUMO's defaults, in a car of the size of the ALKS ego. -->
<routes>
  <vType id="Krauss" carFollowModel="Krauss" length="5" width="2"/>
  <vType id="IDM" carFollowModel="IDM" length="5" width="2"/>
  <vType id="EIDM" carFollowModel="EIDM" length="5" width="2"/>
  <vType id="ACC" carFollowModel="ACC" length="5" width="2"/>
  <vType id="W99" carFollowModel="W99" length="5" width="2"/>
  <vType id="Wiedemann" carFollowModel="Wiedemann" length="5" width="2"/>
  <vType id="scripted" maxSpeedLat="10" lcAccelLat="1000" lcMaxSpeedLatStanding="10"/>
  <route id="ahead" edges="road"/>
</routes>
