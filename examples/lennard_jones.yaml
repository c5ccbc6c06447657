lennard_jones:
  doc: The energy of the atoms at `positions`, summed over the pairs `first[i], second[i]`.
  inputs:
    positions: {shape: [N, 3]}
    first: {dtype: index, shape: [P]}
    second: {dtype: index, shape: [P]}
  attrs: {epsilon: 1.0, sigma: 1.0}
  let:
    apart: gather(positions, first) - gather(positions, second)
    attraction: (sigma ** 2 / sum(apart * apart, axis=-1)) ** 3
  forward: sum(4 * epsilon * attraction * (attraction - 1), axis=None)
