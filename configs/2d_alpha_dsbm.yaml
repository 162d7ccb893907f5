# α-DSBM in the plane (Table 3). Other pairs: data.dataset=scurve, 8gaussians or moons_8gaussians.
# The paper does not give its epsilon for these.
method: dsbm
preset: none
epsilon: 1
nfe: 100
data: {dataset: moons, scale: none}
net: {shared: true, width: 256, depth: 3}
schedule: {first_steps: 50000, round_steps: 150000, ema_pairs: false}
train: {batch_size: 128, rate: 1e-4, later_rate: 1e-5, clip: 1, reset_optimizer: true, ema: 0}
dsbm: {precondition: false}
