# The gradient of a Kalman filter's likelihood to its four variances.
move = array([[1, 0.1, 0], [0, 1, 0.1], [0, 0, 0.9]])
see = array([1, 0, 0])
mean = zeros(3); cover = eye(3); loss = 0
for y in observed:
    mean = move @ mean
    cover = move @ cover @ move.T + diag(noise[:3])
    spread = see @ cover @ see + noise[3]
    miss = y - see @ mean
    gain = cover @ see / spread
    mean = mean + gain * miss
    cover = cover - outer(gain, gain) * spread
    loss = loss + log(spread) + miss * miss / spread
gradient = grad(loss, noise)
