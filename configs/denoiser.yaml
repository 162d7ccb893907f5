# A denoising model of one domain, for start.denoisers. Give that domain as both --source and --target.
method: dsbm
schedule: {coupling: reference, forward_only: true, rounds: 0}
