format: 1
seed: 1
tank: 30x24
species: guppy
models:
- follow
- zone
- force
- cnn
- animarl
robot:
  drive: screen
  look:
    shape: picture
    picture: lure.png
    size_cm: 2
    contrast: 0.7
  reach: 26x20
  max_speed_cm_s: 20
  max_acceleration_cm_s2: 60
  max_turn_rad_s: 6
  bout_s: 0.6
task:
  goal_radius_cm: 1.2
  goal_wall_cm: 3.6
  goal_spacing_cm: 7.2
trials:
  per_probe: 2
  seconds: 3
  model_policies: false
  other_probes:
  - scripted
phases:
  acclimate_s: 0
  start: emerge
scoring:
  near_wall_cm: 3
rig:
  body_cm: 3
  mock:
    fish: zone
    pixels: 256
    screen:
      light_delay_s: 0.05
    faults:
    - what: hide-tab
      at_s: 2
      seconds: 0.2
  video_px: 0
