graph_attention:
  doc: Gives each node a mean of its neighbours' values, weighted by a softmax over its edges.
  inputs:
    values: {shape: [N, D]}
    send: {shape: [N]}
    receive: {shape: [N]}
    source: {dtype: index, shape: [E]}
    target: {dtype: index, shape: [E]}
  attrs: {slope: 0.2}
  let:
    nodes: size(values, 0)
    score: leaky_relu(gather(send, source) + gather(receive, target), slope)
    weight: unsorted_segment_softmax(score, target, nodes)
  forward: unsorted_segment_sum(gather(values, source) * weight[:, None], target, nodes)
