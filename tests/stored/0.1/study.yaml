format: 1
seed: 1
tank: 36x36
species: guppy
models: [zone, fits/force]
robot: {reach: 28x28}
task: {goal_wall_cm: 6, goal_spacing_cm: 12, goal_radius_cm: 3}
trials: {per_probe: 3, seconds: 3, model_policies: false, other_probes: [policies/zone.safetensors], balance: [sex], blind: true}
training: {steps: 1}
rig: {body_cm: 3, video_px: 64, mock: {fish: zone, pixels: 512}}
