# The call that reaches each kernel of TTK's rows. docs/reference/op-map.md explains the form.
# Parameters are the kernel's inputs in order, and then its attributes with their defaults.
operators:
  # Element by element
  abs(x): torch.abs(x)
  acos(x): torch.acos(x)
  atan(x): torch.atan(x)
  atanh(x): torch.atanh(x)
  ceil(x): torch.ceil(x)
  cos(x): torch.cos(x)
  erf(x): torch.erf(x)
  erfc(x): torch.erfc(x)
  expm1(x): torch.expm1(x)
  floor(x): torch.floor(x)
  invert(x): torch.bitwise_not(x)
  is_finite(x): torch.isfinite(x)
  is_neg_inf(x): torch.isneginf(x)
  is_pos_inf(x): torch.isposinf(x)
  log1p(x): torch.log1p(x)
  logical_not(x): torch.logical_not(x)
  neg(x): torch.neg(x)
  ones_like(x): torch.ones_like(x)
  zeros_like(x): torch.zeros_like(x)
  relu(x): torch.relu(x)
  rsqrt(x): torch.rsqrt(x)
  sigmoid(x): torch.sigmoid(x)
  sign(x): torch.sign(x)
  signbit(x): torch.signbit(x)
  sin(x): torch.sin(x)
  sinc(x): torch.sinc(x)
  sqrt(x): torch.sqrt(x)
  tanh(x): torch.tanh(x)
  trunc(x): torch.trunc(x)
  tensor_move(x): torch.clone(x)
  mish(x): F.mish(x)
  softplus(x): F.softplus(x)
  log_sigmoid(x): F.logsigmoid(x)
  fast_gelu(x): torch_npu.npu_fast_gelu(x)
  foreach_sqrt(x): torch._foreach_sqrt(x)
  add(x1, x2): torch.add(x1, x2)
  sub(x1, x2): torch.sub(x1, x2)
  mul(x1, x2): torch.mul(x1, x2)
  real_div(x1, x2): torch.true_divide(x1, x2)
  floor_div(x1, x2): torch.floor_divide(x1, x2)
  floor_mod(x1, x2): torch.remainder(x1, x2)
  mod | truncate_mod(x1, x2): torch.fmod(x1, x2)
  bitwise_and(x1, x2): torch.bitwise_and(x1, x2)
  bitwise_or(x1, x2): torch.bitwise_or(x1, x2)
  bitwise_xor(x1, x2): torch.bitwise_xor(x1, x2)
  right_shift(x1, x2): torch.bitwise_right_shift(x1, x2)
  equal(x1, x2): torch.eq(x1, x2)
  not_equal(x1, x2): torch.ne(x1, x2)
  greater(x1, x2): torch.gt(x1, x2)
  greater_equal(x1, x2): torch.ge(x1, x2)
  less(x1, x2): torch.lt(x1, x2)
  less_equal(x1, x2): torch.le(x1, x2)
  logical_and(x1, x2): torch.logical_and(x1, x2)
  logical_or(x1, x2): torch.logical_or(x1, x2)
  maximum(x1, x2): torch.maximum(x1, x2)
  minimum(x1, x2): torch.minimum(x1, x2)
  pow(x1, x2): torch.pow(x1, x2)
  gcd(x1, x2): torch.gcd(x1, x2)
  dot(x1, x2): torch.dot(x1, x2)
  ger(x1, x2): torch.outer(x1, x2)
  tensor_equal(x1, x2): torch.equal(x1, x2)
  prelu(x1, x2): torch.prelu(x1, x2)
  masked_select_v3(x1, x2): torch.masked_select(x1, x2)
  asin(x, is_contiguous=1): torch.asin(x)
  div(x1, x2):
    torch.div(x1, x2) if x1.dtype in [torch.float16, torch.bfloat16, torch.float32, torch.complex64]
    else skip('torch gives a floating quotient of integers')
  truncate_div(x1, x2): torch.div(x1, x2, rounding_mode='trunc')
  adds(x, value): torch.add(x, value)
  muls(x, value): torch.mul(x, value)
  fills(x, value): torch.full_like(x, value)
  axpy | axpy_v2(x1, x2, alpha): torch.add(x1, x2, alpha=number(alpha))
  addcdiv(input_data, x1, x2, value): torch.addcdiv(input_data, x1, x2, value=number(value))
  addcmul(input_data, x1, x2, value): torch.addcmul(input_data, x1, x2, value=number(value))
  lerp(start, end, weight): torch.lerp(start, end, weight)
  cast(x, dst_type): Tensor.to(x, dtype(dst_type))
  clip_by_value_v2(x, clip_value_min, clip_value_max): torch.clamp(x, clip_value_min, clip_value_max)
  exp(x, base=-1, scale=1, shift=0):
    torch.exp(x) if [base, scale, shift] == [-1, 1, 0] else skip('torch passes no base, scale or shift')
  log(x, base=-1, scale=1, shift=0):
    skip('torch passes no scale or shift') if [scale, shift] != [1, 0] else torch.log(x) if base == -1
    else torch.log2(x) if base == 2 else torch.log10(x) if base == 10 else skip('torch has no logarithm to this base')
  round(x, decimals=0): torch.round(x, decimals=decimals) if decimals else torch.round(x)
  square(x): torch.square(x)
  is_close(x1, x2, rtol=1e-5, atol=1e-8, equal_nan=False): torch.isclose(x1, x2, rtol, atol, equal_nan)
  nan_to_num(x, nan_in__, posinf, neginf): torch.nan_to_num(x, nan_in__, posinf, neginf)
  select_v2(condition, x1, x2): torch.where(condition, x1, x2)
  masked_fill(x, mask, value): torch.masked_fill(x, mask, reshaped(value, []))
  bucketize_v2(x, boundaries, out_int32=False, right=False):
    skip('the kernel needs sorted boundaries, which a range of values cannot give')

  # Activations
  elu(x, alpha=1.0, scale=1.0, input_scale=1.0): aten.elu(x, alpha, scale, input_scale)
  elu_grad_v2(grads, activations, alpha=1.0, scale=1.0, input_scale=1.0, is_result=False):
    aten.elu_backward(grads, alpha, scale, input_scale, is_result, activations)
  fast_gelu_grad(dy, x): grad(torch_npu.npu_fast_gelu(variable(x)), dy)
  gelu(x): F.gelu(x, approximate='tanh')
  gelu_grad(dy, x, y): aten.gelu_backward(dy, x, approximate='tanh')
  gelu_v2(x, approximate='none'): torch_npu.npu_gelu(x, approximate=approximate)
  gelu_grad_v2(dy, x, approximate='none'): grad(torch_npu.npu_gelu(variable(x), approximate=approximate), dy)
  ge_glu_v2(x, dim=-1, approximate=1, activate_left=False): torch_npu.npu_geglu(x, dim, approximate, activate_left)
  ge_glu_grad_v2(dy, x, gelu, dim=-1, approximate=1, activate_left=False):
    grad(torch_npu.npu_geglu(variable(x), dim, approximate, activate_left), dy)
  glu(x, dim=-1): F.glu(x, dim)
  hard_sigmoid(x, alpha=0.1666667, beta=0.5):
    F.hardsigmoid(x) if beta == 0.5 and alpha > 0.166666 and alpha < 0.166667 else skip('torch passes only 1/6 and 1/2')
  hardtanh_grad(result, grad, min_val=-1.0, max_val=1.0): aten.hardtanh_backward(grad, result, min_val, max_val)
  leaky_relu(x, negative_slope=0.0): F.leaky_relu(x, negative_slope)
  leaky_relu_grad(gradients, features, negative_slope=0.0): aten.leaky_relu_backward(gradients, features, negative_slope, False)
  log_sigmoid_grad(grads, features): grad(F.logsigmoid(variable(features)), grads)
  mish_grad(grad, x, tanhx=None): skip('torch passes no tanhx') if tanhx else aten.mish_backward(grad, x)
  relu_grad(gradients, features): aten.threshold_backward(gradients, features, 0)
  sigmoid_grad(y, dy): aten.sigmoid_backward(dy, y)
  silu_grad(dy, x): aten.silu_backward(dy, x)
  tanh_grad(y, dy): aten.tanh_backward(dy, y)
  swish(x, scale=1.0): F.silu(x) if scale == 1 else skip('torch passes no scale')
  swi_glu(x, dim=-1): torch_npu.npu_swiglu(x, dim)
  swi_glu_grad(y_grad, x, dim=-1): grad(torch_npu.npu_swiglu(variable(x), dim), y_grad)
  threshold_v2(x, threshold, value=None): F.threshold(x, number(threshold), number(value) if value else 0)
  softmax_v2(x, axes=-1, half_to_float=False):
    torch.softmax(x, number(axes), torch.float32) if half_to_float else torch.softmax(x, number(axes))
  log_softmax_v2(logits, axes=-1): torch.log_softmax(logits, number(axes))
  softmax_grad(softmax, grad_softmax, axes=-1): torch._softmax_backward_data(grad_softmax, softmax, number(axes), softmax.dtype)
  log_softmax_grad(grad, x, axis=-1, axes=None):
    torch._log_softmax_backward_data(grad, x, number(axis if axes == None else axes), x.dtype)

  # Lists of tensors
  foreach_add_scalar(x, scalar): torch._foreach_add(x, number(scalar))
  foreach_add_scalar_list(x, scalars): torch._foreach_add(x, numbers(scalars))
  foreach_mul_scalar(x, scalar): torch._foreach_mul(x, number(scalar))
  foreach_mul_scalar_list(x, scalars): torch._foreach_mul(x, numbers(scalars))
  foreach_div_scalar(x, scalar): torch._foreach_div(x, number(scalar))
  foreach_div_scalar_list(x, scalars): torch._foreach_div(x, numbers(scalars))
  foreach_addcmul_scalar(x1, x2, x3, scalar): torch._foreach_addcmul(x1, x2, x3, number(scalar))
  foreach_lerp_scalar(x1, x2, weight): torch._foreach_lerp(x1, x2, number(weight))
  foreach_norm(x, scalar):
    torch._foreach_norm(x, number(scalar)) if number(scalar) in [1, 2] else skip('only the 1-norm and the 2-norm mean the same to torch and the kernel')

  # Reductions. With no axes, the declared shape shows whether the row means all of them, as torch does.
  reduce_all(x, axes, keep_dims=False, noop_with_empty_axes=True): torch.all(x, numbers(axes), flag(keep_dims))
  reduce_any(x, axes, keep_dims=False, noop_with_empty_axes=True): torch.any(x, numbers(axes), flag(keep_dims))
  reduce_max(x, axes, keep_dims=False, noop_with_empty_axes=True): torch.amax(x, numbers(axes), flag(keep_dims))
  reduce_min(x, axes, keep_dims=False, noop_with_empty_axes=True): torch.amin(x, numbers(axes), flag(keep_dims))
  reduce_mean(x, axes, keep_dims=False, noop_with_empty_axes=True): torch.mean(x, numbers(axes), flag(keep_dims))
  reduce_log_sum_exp(x, axes, keep_dims=False, noop_with_empty_axes=True): torch.logsumexp(x, numbers(axes), flag(keep_dims))
  reduce_sum(x, axes, keep_dims=False, noop_with_empty_axes=True): torch.sum(x, numbers(axes), flag(keep_dims), dtype=x.dtype)
  reduce_prod(x, axes, keep_dims=False): torch.prod(x, number(axes), flag(keep_dims), dtype=x.dtype)
  reduce_std_v2(x, dim=None, correction=1, keepdim=False, is_mean_out=True):
    torch.std_mean(x, dim, correction=correction, keepdim=keepdim) if is_mean_out
    else torch.std(x, dim, correction=correction, keepdim=keepdim)
  reduce_var(x, dim=None, correction=1, keepdim=False, is_mean_out=True):
    torch.var_mean(x, dim, correction=correction, keepdim=keepdim) if is_mean_out
    else torch.var(x, dim, correction=correction, keepdim=keepdim)
  lp_norm_v2(x, p=2.0, axes=None, keepdim=False, epsilon=0): torch.linalg.vector_norm(x, p, axes or None, keepdim)
  arg_max_v2(x, dimension, dtype=None): torch.argmax(x, number(dimension))
  arg_min(x, dimension, dtype=None): torch.argmin(x, number(dimension))
  arg_max_with_value(x, dimension, keep_dims=False, indice_dtype=None): torch.max(x, dimension, keep_dims)
  arg_min_with_value(x, dimension, keep_dims=False, indice_dtype=None): torch.min(x, dimension, keep_dims)
  cumsum(x, axis, exclusive=False, reverse=False):
    skip('torch passes neither exclusive nor reverse') if exclusive or reverse else torch.cumsum(x, number(axis), dtype=x.dtype)
  cdist(x1, x2, p=2.0): torch.cdist(x1, x2, p, 'donot_use_mm_for_euclid_dist')
  unique_consecutive(x, return_idx=False, return_counts=False, axis=1000, out_idx=None):
    torch.unique_consecutive(x, return_idx, return_counts, None if axis == 1000 else axis)

  # Moving and indexing. A view costs nothing in torch, so the kernel runs when the view is copied.
  concat_d(x, concat_dim, N=None): torch.cat(x, concat_dim)
  pack(x, axis=0, N=None): torch.stack(x, axis)
  split(split_dim, x, num_split): torch.split_copy(x, x.shape[number(split_dim)] // num_split, number(split_dim))
  expand | broadcast_to(x, shape): torch.expand_copy(x, numbers(shape))
  tile(x, multiples, input_m=None): torch.tile(x, numbers(multiples))
  transpose(x, perm): torch.permute_copy(x, numbers(perm))
  reverse_v2(x, axis): torch.flip(x, numbers(axis))
  roll(x, shifts, dims=[]): torch.roll(x, shifts, dims)
  tril(x, diagonal=0): torch.tril(x, diagonal)
  triu(x, diagonal=0): torch.triu(x, diagonal)
  diag_v2(x, diagonal=0): torch.diag(x, diagonal)
  diag_flat(x, diagonal=0): torch.diagflat(x, diagonal)
  slice(x, offsets, size): Tensor.contiguous(Tensor.__getitem__(x, slices(x, offsets, sizes=size)))
  strided_slice(x, begin, end, strides, begin_mask=0, end_mask=0, ellipsis_mask=0, new_axis_mask=0, shrink_axis_mask=0):
    skip('torch passes no masks') if begin_mask or end_mask or ellipsis_mask or new_axis_mask or shrink_axis_mask
    else Tensor.contiguous(Tensor.__getitem__(x, slices(x, begin, end, strides)))
  pad_v3(x, paddings, constant_values=None, mode='constant', paddings_contiguous=True):
    torch.constant_pad_nd(x, pads(paddings), 0 if constant_values == None else number(constant_values))
    if mode == 'constant' and paddings_contiguous else skip('only constant padding, given in pairs, is mapped')
  repeat_interleave(x, repeats, axis=1000):
    torch.repeat_interleave(x, number(repeats) if repeats.size == 1 else repeats, None if axis == 1000 else axis)
  gather_v2(x, indices, axis, batch_dims=0, negative_index_support=False, axis_dict=None):
    skip('torch passes no batch_dims') if batch_dims
    else torch.index_select(x, number(axis), indices(indices, x.shape[number(axis)])) if indices.ndim < 2
    else F.embedding(indices(indices, x.shape[0]), x) if x.ndim == 2 and number(axis) in [0, -2]
    else aten.index(x, [None] * (number(axis) % x.ndim) + [indices(indices, x.shape[number(axis)])])
  gather_elements(x, index, dim=0): torch.gather(x, dim, indices(index, x.shape[dim]))
  index_fill(x, indices, value, dim): torch.index_fill(x, dim, indices(indices, x.shape[dim]), number(value))
  inplace_index_add(var, indices, updates, alpha=None, axis=0):
    torch.index_add(var, axis, indices(indices, var.shape[axis]), updates, alpha=number(alpha) if alpha else 1)
  masked_scatter(x, mask, updates): torch.masked_scatter(x, mask, updates)
  scatter_elements | scatter_elements_v2(var, indices, updates, axis=0, reduction='none', include_self=True):
    torch.scatter(var, axis, distinct(indices, var.shape[axis], axis), updates) if reduction == 'none'
    else torch.scatter_reduce(var, axis, indices(indices, var.shape[axis]), updates,
    'sum' if reduction == 'add' else 'prod' if reduction == 'mul' else reduction, include_self=include_self)
  scatter_nd_update(var, indices, updates): torch_npu.npu_scatter_nd_update_(var, coordinates(indices, var.shape), updates)
  index(x, indexed_sizes, indexed_strides, indices): aten.index(x, spread(indices, numbers(indexed_sizes)))
  index_put_v2(x, value, indexed_sizes, indexed_strides, indices, accumulate=False):
    aten.index_put(x, spread(indices, numbers(indexed_sizes)), value, accumulate)
  histogram_v2(x, min, max, bins=100): torch.histc(x, bins, number(min), number(max))
  bincount(array, size, weights): torch.bincount(indices(array, number(size)), weights if weights.size else None, number(size))
  mirror_pad(x, paddings, mode):
    F.pad(x, pads(paddings)[:min(6, 2 * x.ndim - 2)], 'reflect') if mode == 'REFLECT'
    else skip('torch has no symmetric padding')
  embedding_dense_grad(grad, indices, num_weights, padding_idx=-1, scale_grad_by_freq=False):
    aten.embedding_dense_backward(grad, indices(indices, num_weights), num_weights, padding_idx, scale_grad_by_freq)
  im2col(x, ksizes, strides=[1], dilations=[1], padding_mode='CALCULATED', pads=[0]):
    F.unfold(x, ksizes, (dilations * 2)[:2], (pads * 4)[:4:2], (strides * 2)[:2])
    if padding_mode == 'CALCULATED' and pads[::2] == (pads[1::2] or pads) else skip('torch pads both sides alike')
  eye(num_rows, num_columns=0, batch_shape=[], dtype=0):
    skip('torch passes no batch_shape') if batch_shape else torch.eye(num_rows, num_columns or num_rows, dtype=dtype(dtype))
  fill(dims, value): torch.full(numbers(dims), number(value), dtype=value.dtype)
  range(start, limit, delta): torch.arange(number(start), number(limit), number(delta), dtype=start.dtype)
  lin_space(start, stop, num): torch.linspace(number(start), number(stop), number(num), dtype=start.dtype)
  stateless_randperm(n, seed, offset, layout=0, dtype=9): torch.randperm(number(n), dtype=dtype(dtype))
  sim_thread_exponential(self, count, lambd=1.0, seed=0, offset=0): Tensor.exponential_(self, lambd)

  # Matrix products, convolutions and pooling
  mat_mul_v3(x1, x2, bias=None, offset_w=None, transpose_x1=False, transpose_x2=False, enable_hf32=False, **_):
    using(torch.addmm(bias, Tensor.mT(x1) if transpose_x1 else x1, Tensor.mT(x2) if transpose_x2 else x2) if bias
    else torch.mm(Tensor.mT(x1) if transpose_x1 else x1, Tensor.mT(x2) if transpose_x2 else x2),
    matmul_allow_hf32=flag(enable_hf32))
  batch_mat_mul_v3(x1, x2, bias=None, offset_w=None, adj_x1=False, adj_x2=False, enable_hf32=False, **_):
    skip('torch passes no bias to a batched product') if bias
    else using(torch.matmul(Tensor.mT(x1) if adj_x1 else x1, Tensor.mT(x2) if adj_x2 else x2),
    matmul_allow_hf32=flag(enable_hf32))
  ? conv2dv2 | conv3dv2(x, filter, bias=None, scale_or_offset=None, offset=None, offset_w=None, strides=None, pads=None,
    dilations=None, groups=1, data_format='NCHW', offset_x=0, pad_mode='SPECIFIC', enable_hf32=False)
  : using(torch.convolution(x, filter, bias, strides[2:], pads[::2], dilations[2:], False, [0] * (x.ndim - 2), groups),
    conv_allow_hf32=flag(enable_hf32))
    if x.format in ['NCHW', 'NCDHW'] and filter.format == x.format and pad_mode == 'SPECIFIC' and pads[::2] == pads[1::2]
    and not scale_or_offset else skip('torch passes only channels first, and the same explicit padding on both sides')
  ? conv3d_backprop_input_v2(input_size, filter, out_backprop, strides, pads, dilations=[1, 1, 1, 1, 1], groups=1,
    data_format='NDHWC', enable_hf32=False)
  : using(aten.convolution_backward(out_backprop, Tensor.new_zeros(filter, numbers(input_size)), filter, None, strides[2:],
    pads[::2], dilations[2:], False, [0, 0, 0], groups, [True, False, False]), conv_allow_hf32=flag(enable_hf32))
    if [data_format, filter.format] == ['NCDHW', 'NCDHW'] and pads[::2] == pads[1::2]
    else skip('torch passes only channels first, and the same padding on both sides')
  ? conv3d_backprop_filter_v2(x, filter_size, out_backprop, strides, pads, dilations=[1, 1, 1, 1, 1], groups=1,
    data_format='NDHWC', enable_hf32=False)
  : using(aten.convolution_backward(out_backprop, x, Tensor.new_zeros(x, numbers(filter_size)), None, strides[2:],
    pads[::2], dilations[2:], False, [0, 0, 0], groups, [False, True, False]), conv_allow_hf32=flag(enable_hf32))
    if data_format == 'NCDHW' and pads[::2] == pads[1::2]
    else skip('torch passes only channels first, and the same padding on both sides')
  adaptive_avg_pool2d(x, output_size): aten._adaptive_avg_pool2d(x, output_size)
  adaptive_avg_pool3d(x, output_size, data_format='NDHWC'):
    aten._adaptive_avg_pool3d(x, output_size) if data_format == 'NCDHW'
    else torch.permute(aten._adaptive_avg_pool3d(torch.permute(x, [0, 4, 1, 2, 3]), output_size), [0, 2, 3, 4, 1])
  adaptive_avg_pool2d_grad(input_grad, orig_input_shape):
    aten._adaptive_avg_pool2d_backward(input_grad, Tensor.new_zeros(input_grad, orig_input_shape))
  adaptive_avg_pool3d_grad(y_grad, x, data_format='NDHWC'):
    aten._adaptive_avg_pool3d_backward(y_grad, x) if data_format == 'NCDHW' else skip('torch passes only channels first')
  max_pool_with_argmax_v3(x, ksize, strides, pads, dilation=[1, 1], ceil_mode=False, dtype=3, data_format='NCHW'):
    F.max_pool2d(x, ksize, strides, pads, dilation, ceil_mode) if data_format == 'NCHW'
    else skip('torch passes only channels first')
  ? max_pool_grad_with_argmax_v3(x, grad, argmax, ksize, strides, pads, dilation=[1, 1], ceil_mode=False, dtype=3,
    data_format='NCHW')
  : grad(F.max_pool2d(variable(x), ksize, strides, pads, dilation, ceil_mode), grad) if data_format == 'NCHW'
    else skip('torch passes only channels first')

  # Norms, losses and quantisation
  layer_norm_v3(x, gamma, beta, begin_norm_axis=0, begin_params_axis=0, epsilon=1e-5):
    F.layer_norm(x, x.shape[begin_norm_axis:], gamma, beta, epsilon)
  layer_norm_v4(x, normalized_shape, gamma=None, beta=None, epsilon=1e-5):
    F.layer_norm(x, x.shape[-normalized_shape.size:], gamma, beta, epsilon)
  layer_norm_grad_v3(dy, x, rstd, mean, gamma, output_mask=[True, True, True]):
    aten.native_layer_norm_backward(dy, x, gamma.shape, mean, rstd, gamma, gamma, output_mask)
  group_norm_v2(x, gamma, beta, num_groups, data_format='NCHW', eps=1e-4, is_training=True):
    F.group_norm(x, num_groups, gamma, beta, eps)
  group_norm_silu(x, gamma, beta, num_groups, eps=1e-5, activate_silu=True):
    torch_npu.npu_group_norm_silu(x, gamma, beta, num_groups, eps) if activate_silu
    else F.group_norm(x, num_groups, gamma, beta, eps)
  batch_norm_v3(x, weight, bias, running_mean, running_var, epsilon=1e-5, momentum=0.1, is_training=True, **_):
    F.batch_norm(x, running_mean, running_var, weight, bias, is_training, momentum, epsilon)
    if x.format not in ['NHWC', 'NDHWC'] else skip('torch passes only channels first')
  rms_norm(x, gamma, epsilon=1e-6): torch_npu.npu_rms_norm(x, gamma, epsilon)
  rms_norm_grad(dy, x, rstd, gamma, epsilon=1e-6): grad(torch_npu.npu_rms_norm(variable(x), variable(gamma), epsilon), dy)
  ? batch_norm_grad_v3(dy, x, weight, running_mean, running_var, save_mean, save_rstd, is_training=True, epsilon=1e-5)
  : aten.native_batch_norm_backward(dy, x, weight, running_mean, running_var, save_mean, save_rstd, is_training, epsilon,
    [True, True, True]) if x.format not in ['NHWC', 'NDHWC'] else skip('torch passes only channels first')
  ? group_norm_grad(dy, mean, rstd, x, gamma, num_groups, data_format='NCHW', dx_is_require=True, dgamma_is_require=True,
    dbeta_is_require=True)
  : aten.native_group_norm_backward(dy, x, mean, rstd, gamma, x.shape[0], x.shape[1], x.size // x.shape[0] // x.shape[1],
    num_groups, [dx_is_require, dgamma_is_require, dbeta_is_require])
  add_rms_norm(x1, x2, gamma, epsilon=1e-6): torch_npu.npu_add_rms_norm(x1, x2, gamma, epsilon)
  add_rms_norm_cast(x1, x2, gamma, epsilon=1e-6): torch_npu.npu_add_rms_norm_cast(x1, x2, gamma, epsilon)
  add_layer_norm(x1, x2, gamma, beta, bias=None, epsilon=1e-5, additional_output=False):
    skip('torch_npu passes no bias') if bias else torch_npu.npu_add_layer_norm(x1, x2, gamma, beta, epsilon, additional_output)
  deep_norm(x, gx, beta, gamma, alpha=0.3, epsilon=1e-6): torch_npu.npu_deep_norm(x, gx, beta, gamma, alpha, epsilon)
  binary_cross_entropy(x, y, weight=None, reduction='mean'): aten.binary_cross_entropy(x, y, weight, reduction(reduction))
  binary_cross_entropy_grad(x, y, grad_output, weight=None, reduction='mean'):
    aten.binary_cross_entropy_backward(grad_output, x, y, weight, reduction(reduction))
  kl_div_v2(x, target, reduction='mean', log_target=False): F.kl_div(x, target, reduction=reduction, log_target=log_target)
  kl_div_loss_grad(grad, input, target, reduction='mean', log_target=False):
    grad(F.kl_div(variable(input), target, reduction=reduction, log_target=log_target),
    grad if reduction == 'none' else reshaped(grad, []))
  lp_loss(predict, label, p=1, reduction='mean'):
    F.l1_loss(predict, label, reduction=reduction) if p == 1 else skip('torch passes only p=1')
  l1_loss_grad(grads, predict, label, reduction='mean'):
    grad(F.l1_loss(variable(predict), label, reduction=reduction), grads if reduction == 'none' else reshaped(grads, []))
  mse_loss(predict, label, reduction='mean'): aten.mse_loss(predict, label, reduction(reduction))
  mse_loss_grad(predict, label, dout, reduction='mean'): aten.mse_loss_backward(dout, predict, label, reduction(reduction))
  smooth_l1_loss_v2(predict, label, sigma=1.0, reduction='mean'): aten.smooth_l1_loss(predict, label, reduction(reduction), sigma)
  smooth_l1_loss_grad_v2(predict, label, dout, sigma=1.0, reduction='mean'):
    aten.smooth_l1_loss_backward(dout, predict, label, reduction(reduction), sigma)
  ctc_loss_v2(log_probs, targets, input_lengths, target_lengths, blank=0, reduction='mean', zero_infinity=False):
    torch.ctc_loss(log_probs, indices(targets, log_probs.shape[-1]), numbers(input_lengths), numbers(target_lengths),
    blank, 0, zero_infinity)
  nll_loss(x, target, weight=None, reduction='mean', ignore_index=-100):
    F.nll_loss(x, indices(target, x.shape[min(1, x.ndim - 1)]), weight, ignore_index=ignore_index, reduction=reduction)
  nll_loss_grad(x, y_grad, target, weight, total_weight, reduction='mean', ignore_index=-100):
    aten.nll_loss_backward(y_grad, x, indices(target, x.shape[-1]), weight, reduction(reduction), ignore_index, total_weight)
  dynamic_quant(x, smooth_scales=None, group_index=None, dst_type=2):
    torch_npu.npu_dynamic_quant(x, smooth_scales=smooth_scales, dst_type=dtype(dst_type)) if not group_index
    else skip('the kernel needs ascending group ends, which a range of values cannot give')

# These kernels serve graphs from other frameworks. Each call computes the same values with another kernel.
equivalents:
  is_inf(x): torch.isinf(x)
  is_nan(x): torch.isnan(x)
  assign_add(ref, value): Tensor.add_(ref, value)
  assign_sub(var, value): Tensor.sub_(var, value)
  apply_gradient_descent(var, alpha, delta): Tensor.sub_(var, delta, alpha=number(alpha))
  fused_mul_add_n(x1, x2, x3): torch.add(x2, x1, alpha=number(x3))
  squared_difference(x1, x2): aten.mse_loss(x1, x2, 0)
  # Where the bounds cross, this kernel gives the lower one and torch.clamp the upper.
  clip_by_value(x, clip_value_min, clip_value_max): torch.maximum(torch.minimum(x, clip_value_max), clip_value_min)
  select(condition, x1, x2): torch.where(reshaped(condition, condition.shape + [1] * (x1.ndim - condition.ndim)), x1, x2)
  power(x, power=1.0, scale=1.0, shift=0.0):
    torch.pow(x, power) if [scale, shift] == [1, 0] else skip('torch passes no scale or shift')
  bias_add(x, bias, data_format='NHWC'):
    torch.add(x, reshaped(bias, [bias.size] + [1] * (x.ndim - 2)) if data_format in ['NCHW', 'NCDHW'] else bias)
  bias_add_grad(x, data_format='NHWC'):
    torch.sum(x, [0] + range(2, x.ndim) if data_format in ['NCHW', 'NCDHW'] else range(x.ndim - 1))
  elu_grad(grads, activations): aten.elu_backward(grads, 1, 1, 1, True, activations)
  unpack(x, num, axis=0): torch.unbind_copy(x, axis)
  pad(x, paddings): torch.constant_pad_nd(x, pads(paddings))
  pad_v2(x, paddings, constant_values): torch.constant_pad_nd(x, pads(paddings), number(constant_values))
  strided_slice_v3(x, begin, end, axes=None, strides=None):
    Tensor.contiguous(Tensor.__getitem__(x, slices(x, begin, end, strides, axes)))
  confusion_transpose_d(x, perm, shape, transpose_first):
    torch.reshape(torch.permute_copy(x, perm), shape) if transpose_first else torch.permute_copy(reshaped(x, shape), perm)
  inplace_add(x, indices, v): torch.index_add(x, 0, indices(indices, x.shape[0]), v)
  inplace_sub(x, indices, v): torch.index_add(x, 0, indices(indices, x.shape[0]), v, alpha=-1)
  scatter_add(var, indices, updates):
    torch.index_add(var, 0, reshaped(indices(indices, var.shape[0]), [indices.size]),
    reshaped(updates, [indices.size] + var.shape[1:]))
  scatter_update(var, indices, updates):
    torch.index_copy(var, 0, distinct(reshaped(indices, [indices.size]), var.shape[0], 0),
    reshaped(updates, [indices.size] + var.shape[1:]))
  gather_nd(x, indices, negative_index_support=False): aten.index(x, torch.unbind(coordinates(indices, x.shape), -1))
  scatter_nd_add(var, indices, updates):
    aten.index_put(var, torch.unbind(coordinates(indices, var.shape), -1), updates, True)
  scatter_nd(indices, x, shape):
    aten.index_put(Tensor.new_zeros(x, numbers(shape)), torch.unbind(coordinates(indices, numbers(shape)), -1), x, True)
  unsorted_segment_sum(x, segment_ids, num_segments, impl_mode=None):
    aten.index_put(Tensor.new_zeros(x, [number(num_segments)] + x.shape[segment_ids.ndim:]),
    [indices(segment_ids, number(num_segments))], x, True)
  add_n(x, N=None): torch.sum(torch.stack(x), 0, dtype=x[0].dtype)
  diag(x): torch.reshape(torch.diagflat(x), x.shape * 2)
  diag_part(x): torch.diagonal_copy(x) if x.ndim == 2 else skip('torch takes the diagonal of two dimensions')
  matrix_set_diag(x, diagonal): torch.diagonal_scatter(x, diagonal, 0, -2, -1)
  ? strided_slice_v2(x, begin, end, axes=None, strides=None, begin_mask=0, end_mask=0, ellipsis_mask=0, new_axis_mask=0,
    shrink_axis_mask=0)
  : skip('torch passes no masks') if begin_mask or end_mask or ellipsis_mask or new_axis_mask or shrink_axis_mask
    else Tensor.contiguous(Tensor.__getitem__(x, slices(x, begin, end, strides, axes)))
  softmax_cross_entropy_with_logits(features, labels): F.cross_entropy(features, labels, reduction='none')
  sparse_softmax_cross_entropy_with_logits(features, labels):
    F.cross_entropy(features, indices(labels, features.shape[-1]), reduction='none')
  random_standard_normal_v2(shape, offset, seed=0, seed2=0, dtype=0): torch.randn(numbers(shape), dtype=dtype(dtype))
  layer_norm(x, gamma, beta, begin_norm_axis=0, begin_params_axis=0, epsilon=1e-7):
    F.layer_norm(x, x.shape[begin_norm_axis:], gamma, beta, epsilon)
  group_norm(x, gamma, beta, num_groups, data_format='NCHW', eps=1e-4, is_training=True):
    F.group_norm(x, num_groups, gamma, beta, eps)
  instance_norm(x, gamma, beta, data_format='NDHWC', epsilon=1e-6):
    F.instance_norm(x, weight=gamma, bias=beta, eps=epsilon) if x.format not in ['NHWC', 'NDHWC']
    else skip('torch passes only channels first')
  inplace_add_rms_norm(x1, x2, gamma, epsilon=1e-6): torch_npu.npu_add_rms_norm(x1, x2, gamma, epsilon)
  global_lp_pool(x, p=2.0): torch.linalg.vector_norm(x, p, range(2, x.ndim), True)
