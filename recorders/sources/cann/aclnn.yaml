# The call that reaches each aclnn function. docs/reference/op-map.md explains the form.
# Parameters are in the order of the function's GetWorkspaceSize, without the outputs that ATK's files leave out.
operators:
  # Element by element
  aclnnAbs(self): torch.abs(self)
  aclnnAcos(self): torch.acos(self)
  aclnnAcosh(self): torch.acosh(self)
  aclnnAsin(self): torch.asin(self)
  aclnnAsinh(self): torch.asinh(self)
  aclnnAtan(self): torch.atan(self)
  aclnnAtanh(self): torch.atanh(self)
  aclnnAngleV2(self): torch.angle(self)
  aclnnBitwiseNot(self): torch.bitwise_not(self)
  aclnnCeil(self): torch.ceil(self)
  aclnnCos(self): torch.cos(self)
  aclnnCosh(self): torch.cosh(self)
  aclnnErf(self): torch.erf(self)
  aclnnErfinv(self): torch.erfinv(self)
  aclnnExp(self): torch.exp(self)
  aclnnFloor(self): torch.floor(self)
  aclnnIsFinite(self): torch.isfinite(self)
  aclnnIsNegInf(self): torch.isneginf(self)
  aclnnIsPosInf(self): torch.isposinf(self)
  aclnnLog1p(self): torch.log1p(self)
  aclnnLogicalNot(self): torch.logical_not(self)
  aclnnNeg(self): torch.neg(self)
  aclnnReciprocal(self): torch.reciprocal(self)
  aclnnRelu(self): torch.relu(self)
  aclnnRsqrt(self): torch.rsqrt(self)
  aclnnSigmoid(self): torch.sigmoid(self)
  aclnnSign(self): torch.sign(self)
  aclnnSin(self): torch.sin(self)
  aclnnSinh(self): torch.sinh(self)
  aclnnSqrt(self): torch.sqrt(self)
  aclnnTan(self): torch.tan(self)
  aclnnTanh(self): torch.tanh(self)
  aclnnTrace(self): torch.trace(self)
  aclnnMax(self): torch.max(self)
  aclnnMin(self): torch.min(self)
  aclnnMedian(self): torch.median(self)
  aclnnNanMedian(self): torch.nanmedian(self)
  aclnnNonzero(self): torch.nonzero(self)
  aclnnAtan2(self, other): torch.atan2(self, other)
  aclnnBitwiseAndTensor(self, other): torch.bitwise_and(self, other)
  aclnnBitwiseOrTensor(self, other): torch.bitwise_or(self, other)
  aclnnDiv | aclnnDivs(self, other): torch.div(self, other)
  aclnnDot(self, other): torch.dot(self, other)
  aclnnEqScalar | aclnnEqTensor(self, other): torch.eq(self, other)
  aclnnEqual(self, other): torch.equal(self, other)
  aclnnFloorDivide(self, other): torch.floor_divide(self, other)
  aclnnGeScalar | aclnnGeTensor(self, other): torch.ge(self, other)
  aclnnGtScalar | aclnnGtTensor(self, other): torch.gt(self, other)
  aclnnLeScalar | aclnnLeTensor(self, other): torch.le(self, other)
  aclnnLtScalar | aclnnLtTensor(self, other): torch.lt(self, other)
  aclnnNeScalar | aclnnNeTensor(self, other): torch.ne(self, other)
  aclnnLogAddExp(self, other): torch.logaddexp(self, other)
  aclnnLogAddExp2(self, other): torch.logaddexp2(self, other)
  aclnnLogicalAnd(self, other): torch.logical_and(self, other)
  aclnnLogicalOr(self, other): torch.logical_or(self, other)
  aclnnMaximum(self, other): torch.maximum(self, other)
  aclnnMinimum(self, other): torch.minimum(self, other)
  aclnnMul | aclnnMuls(self, other): torch.mul(self, other)
  aclnnPolar(self, other): torch.polar(self, other)
  aclnnPowScalarTensor | aclnnPowTensorScalar | aclnnPowTensorTensor(self, other): torch.pow(self, other)
  aclnnRemainderScalarTensor | aclnnRemainderTensorScalar | aclnnRemainderTensorTensor(self, other): torch.remainder(self, other)
  aclnnXLogYScalarOther | aclnnXLogYScalarSelf | aclnnXLogYTensor(self, other): torch.xlogy(self, other)
  aclnnClampMax | aclnnClampMaxTensor(self, other): torch.clamp_max(self, other)
  aclnnClampMin | aclnnClampMinTensor(self, other): torch.clamp_min(self, other)
  aclnnMaskedSelect(self, other): torch.masked_select(self, other)
  aclnnPrelu(self, other): torch.prelu(self, other)
  aclnnAdd | aclnnAdds | aclnnAddV3(self, other, alpha=1): torch.add(self, other, alpha=alpha)
  aclnnSub | aclnnSubs(self, other, alpha=1): torch.sub(self, other, alpha=alpha)
  aclnnRsub | aclnnRsubs(self, other, alpha=1): torch.rsub(self, other, alpha=alpha)
  aclnnAddRelu(self, other, alpha=1): torch._add_relu(self, other, alpha=alpha)
  aclnnAddcdiv(self, tensor1, tensor2, value=1): torch.addcdiv(self, tensor1, tensor2, value=value)
  aclnnAddcmul(self, tensor1, tensor2, value=1): torch.addcmul(self, tensor1, tensor2, value=value)
  aclnnDivMod | aclnnDivMods(self, other, mode): torch.div(self, other, rounding_mode=[None, 'trunc', 'floor'][mode])
  aclnnClamp | aclnnClampTensor(self, clipValueMin, clipValueMax): torch.clamp(self, clipValueMin, clipValueMax)
  aclnnCast(self, dtype): Tensor.to(self, dtype(dtype))
  aclnnIsClose(self, other, rtol, atol, equalNan): torch.isclose(self, other, rtol, atol, flag(equalNan))
  aclnnLerp(self, end, weight): torch.lerp(self, end, weight)
  aclnnLogit(self, eps): torch.logit(self, eps)
  aclnnLogitGrad(x, dy, eps): aten.logit_backward(dy, x, eps)
  aclnnNanToNum(self, nan, posinf, neginf): torch.nan_to_num(self, nan, posinf, neginf)
  aclnnSWhere(condition, self, other): torch.where(condition, self, other)

  # Activations
  aclnnCelu(self, alpha): torch.celu(self, alpha)
  aclnnElu(self, alpha, scale, inputScale): aten.elu(self, alpha, scale, inputScale)
  aclnnEluBackward(gradOutput, alpha, scale, inputScale, isResult, selfOrResult):
    aten.elu_backward(gradOutput, alpha, scale, inputScale, isResult, selfOrResult)
  aclnnFastGelu(self): torch_npu.npu_fast_gelu(self)
  aclnnFastGeluBackward(gradOutput, self): grad(torch_npu.npu_fast_gelu(variable(self)), gradOutput)
  aclnnGeGluV3(self, dim, approximate, activateLeft): torch_npu.npu_geglu(self, dim, approximate, activateLeft)
  aclnnGeGluV3Backward(gradOutput, self, gelu, dim, approximate, activateLeft):
    grad(torch_npu.npu_geglu(variable(self), dim, approximate, activateLeft), gradOutput)
  aclnnGelu(self): F.gelu(self, approximate='tanh')
  aclnnGeluBackward(gradOutput, self): aten.gelu_backward(gradOutput, self, approximate='tanh')
  aclnnGeluV2(x, approximate): torch_npu.npu_gelu(x, approximate=['none', 'tanh'][approximate])
  aclnnGeluBackwardV2(gradOutput, self, approximate):
    grad(torch_npu.npu_gelu(variable(self), approximate=approximate), gradOutput)
  aclnnGeluMul(input, approximate): torch_npu.npu_gelu_mul(input, approximate=approximate)
  aclnnClippedSwiglu(x, groupIndex, dim, alpha, limit, bias, interleaved):
    torch_npu.npu_clipped_swiglu(x, group_index=groupIndex, dim=dim, alpha=alpha, limit=limit, bias=bias,
    interleaved=interleaved)
  aclnnGlu(self, dim): F.glu(self, dim)
  aclnnHardsigmoid(self): F.hardsigmoid(self)
  aclnnHardtanh(self, clipValueMin, clipValueMax): aten.hardtanh(self, clipValueMin, clipValueMax)
  aclnnLeakyRelu(self, negativeSlope): F.leaky_relu(self, negativeSlope)
  aclnnLeakyReluBackward(gradOutput, self, negativeSlope, selfIsResult):
    aten.leaky_relu_backward(gradOutput, self, negativeSlope, selfIsResult)
  aclnnLogSigmoidBackward(gradOutput, self, buffer): grad(F.logsigmoid(variable(self)), gradOutput)
  aclnnLogSoftmax(self, dim): torch.log_softmax(self, dim)
  aclnnLogSoftmaxBackward(gradOutput, output, dim): torch._log_softmax_backward_data(gradOutput, output, dim, output.dtype)
  aclnnSoftmax(self, dim): torch.softmax(self, dim)
  aclnnSoftmaxBackward(gradOutput, output, dim): torch._softmax_backward_data(gradOutput, output, dim, output.dtype)
  aclnnScaledMaskedSoftmax(x, mask, scale, fixedTriuMask): torch_npu.npu_scaled_masked_softmax(x, mask, scale, fixedTriuMask)
  aclnnPreluBackward(gradOutput, self, weight): grad(torch.prelu(variable(self), variable(weight)), gradOutput)
  aclnnSigmoidBackward(gradOutput, output): aten.sigmoid_backward(gradOutput, output)
  aclnnSilu(self): F.silu(self)
  aclnnSiluBackward(gradOutput, self): aten.silu_backward(gradOutput, self)
  aclnnSoftplus(self, beta, threshold): F.softplus(self, beta, threshold)
  aclnnSoftplusBackward(gradOutput, self, beta, threshold): aten.softplus_backward(gradOutput, self, beta, threshold)
  aclnnSoftshrinkBackward(gradOutput, self, lambd): aten.softshrink_backward(gradOutput, self, lambd)
  aclnnTanhBackward(gradOutput, output): aten.tanh_backward(gradOutput, output)
  aclnnThresholdBackward(gradOutput, self, threshold): aten.threshold_backward(gradOutput, self, threshold)

  # Lists of tensors. The first form of each function takes its scalars in a tensor.
  aclnnForeachAbs(x): torch._foreach_abs(x)
  aclnnForeachAcos(x): torch._foreach_acos(x)
  aclnnForeachAsin(x): torch._foreach_asin(x)
  aclnnForeachAtan(x): torch._foreach_atan(x)
  aclnnForeachCos(x): torch._foreach_cos(x)
  aclnnForeachCosh(x): torch._foreach_cosh(x)
  aclnnForeachErf(x): torch._foreach_erf(x)
  aclnnForeachErfc(x): torch._foreach_erfc(x)
  aclnnForeachExp(x): torch._foreach_exp(x)
  aclnnForeachExpm1(x): torch._foreach_expm1(x)
  aclnnForeachLog(x): torch._foreach_log(x)
  aclnnForeachLog10(x): torch._foreach_log10(x)
  aclnnForeachLog1p(x): torch._foreach_log1p(x)
  aclnnForeachLog2(x): torch._foreach_log2(x)
  aclnnForeachNeg(x): torch._foreach_neg(x)
  aclnnForeachReciprocal(x): torch._foreach_reciprocal(x)
  aclnnForeachSigmoid(x): torch._foreach_sigmoid(x)
  aclnnForeachSign(x): torch._foreach_sign(x)
  aclnnForeachSin(x): torch._foreach_sin(x)
  aclnnForeachSinh(x): torch._foreach_sinh(x)
  aclnnForeachSqrt(x): torch._foreach_sqrt(x)
  aclnnForeachTan(x): torch._foreach_tan(x)
  aclnnForeachTanh(x): torch._foreach_tanh(x)
  aclnnForeachAddList | aclnnForeachAddListV2(x1, x2, alpha): torch._foreach_add(x1, x2, alpha=number(alpha))
  aclnnForeachAddScalar | aclnnForeachAddScalarV2(x, scalar): torch._foreach_add(x, number(scalar))
  aclnnForeachAddScalarList(x, scalars): torch._foreach_add(x, numbers(scalars))
  aclnnForeachSubList | aclnnForeachSubListV2(x1, x2, alpha): torch._foreach_sub(x1, x2, alpha=number(alpha))
  aclnnForeachSubScalar | aclnnForeachSubScalarV2(x, scalar): torch._foreach_sub(x, number(scalar))
  aclnnForeachSubScalarList(x, scalars): torch._foreach_sub(x, numbers(scalars))
  aclnnForeachMulList(x1, x2): torch._foreach_mul(x1, x2)
  aclnnForeachMulScalar | aclnnForeachMulScalarV2(x, scalar): torch._foreach_mul(x, number(scalar))
  aclnnForeachMulScalarList(x, scalars): torch._foreach_mul(x, numbers(scalars))
  aclnnForeachDivList(x1, x2): torch._foreach_div(x1, x2)
  aclnnForeachDivScalar | aclnnForeachDivScalarV2(x, scalar): torch._foreach_div(x, number(scalar))
  aclnnForeachDivScalarList(x, scalars): torch._foreach_div(x, numbers(scalars))
  aclnnForeachMaximumList(x1, x2): torch._foreach_maximum(x1, x2)
  aclnnForeachMaximumScalar | aclnnForeachMaximumScalarV2(x, scalar): torch._foreach_maximum(x, number(scalar))
  aclnnForeachMaximumScalarList(x, scalars): torch._foreach_maximum(x, numbers(scalars))
  aclnnForeachMinimumList(x1, x2): torch._foreach_minimum(x1, x2)
  aclnnForeachMinimumScalar | aclnnForeachMinimumScalarV2(x, scalar): torch._foreach_minimum(x, number(scalar))
  aclnnForeachMinimumScalarList(x, scalars): torch._foreach_minimum(x, numbers(scalars))
  aclnnForeachPowList(x1, x2): torch._foreach_pow(x1, x2)
  aclnnForeachPowScalar | aclnnForeachPowScalarV2(x, scalar): torch._foreach_pow(x, number(scalar))
  aclnnForeachPowScalarList(x, scalars): torch._foreach_pow(x, numbers(scalars))
  aclnnForeachAddcdivScalar | aclnnForeachAddcdivScalarV2(x1, x2, x3, scalar):
    torch._foreach_addcdiv(x1, x2, x3, number(scalar))
  aclnnForeachAddcdivScalarList(x1, x2, x3, scalars): torch._foreach_addcdiv(x1, x2, x3, numbers(scalars))
  aclnnForeachAddcmulScalar | aclnnForeachAddcmulScalarV2(x1, x2, x3, scalar):
    torch._foreach_addcmul(x1, x2, x3, number(scalar))
  aclnnForeachAddcmulScalarList(x1, x2, x3, scalars): torch._foreach_addcmul(x1, x2, x3, numbers(scalars))
  aclnnForeachLerpList(x1, x2, weight): torch._foreach_lerp(x1, x2, weight)
  aclnnForeachLerpScalar(x1, x2, weight): torch._foreach_lerp(x1, x2, number(weight))
  aclnnForeachNorm(x, scalar): torch._foreach_norm(x, number(scalar))
  aclnnForeachPowScalarAndTensor(scalar, x): torch._foreach_pow(scalar, x)
  aclnnForeachZeroInplace(x): torch._foreach_zero_(x)
  aclnnForeachRoundOffNumber | aclnnForeachRoundOffNumberV2(x, roundMode):
    torch._foreach_round(x) if number(roundMode) == 1 else torch._foreach_floor(x) if number(roundMode) == 2
    else torch._foreach_ceil(x) if number(roundMode) == 3 else torch._foreach_trunc(x) if number(roundMode) == 5
    else torch._foreach_frac(x) if number(roundMode) == 7 else skip('torch has no such rounding mode')

  # Reductions and sorting
  aclnnAll(self, dim, keepdim): torch.all(self, dim[0] if len(dim) == 1 else dim, keepdim)
  aclnnAny(self, dim, keepdim): torch.any(self, dim[0] if len(dim) == 1 else dim, keepdim)
  aclnnAmax(self, dim, keepdim): torch.amax(self, dim, keepdim)
  aclnnAmin(self, dim, keepdim): torch.amin(self, dim, keepdim)
  aclnnMaxDim(self, dim, keepdim): torch.max(self, dim, keepdim)
  aclnnMinDim(self, dim, keepdim): torch.min(self, dim, keepdim)
  aclnnMedianDim(self, dim, keepdim): torch.median(self, dim, keepdim)
  aclnnNanMedianDim(self, dim, keepdim): torch.nanmedian(self, dim, keepdim)
  aclnnMean(self, dim, keepDim, dtype): torch.mean(self, dim, keepDim, dtype=dtype(dtype))
  aclnnReduceSum(self, dims, keepDims, dtype): torch.sum(self, dims, keepDims, dtype=dtype(dtype))
  aclnnProd(self, dtype): torch.prod(self, dtype=dtype(dtype))
  aclnnProdDim(self, dim, keepDim, dtype): torch.prod(self, dim, keepDim, dtype=dtype(dtype))
  aclnnStd(self, dim, correction, keepdim): torch.std(self, axes(dim, self.ndim), correction=correction, keepdim=keepdim)
  aclnnStdMeanCorrection(self, dim, correction, keepdim): torch.std_mean(self, dim, correction=correction, keepdim=keepdim)
  aclnnNorm(self, p, dim, keepdim): aten.norm(self, p, dim, keepdim)
  aclnnLinalgVectorNorm(self, ord, dims, keepDims, dtype):
    torch.linalg.vector_norm(self, ord, dims, keepDims, dtype=None if dtype(dtype) == self.dtype else dtype(dtype))
  aclnnRenorm(self, p, dim, maxNorm): torch.renorm(self, p, dim, maxNorm)
  aclnnCummax(self, dim): torch.cummax(self, dim)
  aclnnCumsum(self, dim, dtype): torch.cumsum(self, dim, dtype=dtype(dtype))
  aclnnBincount(self, weights, minlength): torch.bincount(self, weights, minlength)
  aclnnHistc(self, bins, min, max): torch.histc(self, bins, min, max)
  aclnnKthvalue(self, k, dim, keepdim): torch.kthvalue(self, k, dim, keepdim)
  aclnnTopk(self, k, dim, largest, sorted): torch.topk(self, k, dim, largest, sorted)
  aclnnSort(self, stable, dim, descending): torch.sort(self, stable=stable, dim=dim, descending=descending)
  aclnnUnique(self, sorted, returnInverse): torch._unique(self, sorted, returnInverse)
  aclnnUnique2(self, sorted, returnInverse, returnCounts): torch._unique2(self, sorted, returnInverse, returnCounts)
  aclnnUniqueDim(self, sorted, returnInverse, dim):
    torch.unique(self, sorted=sorted, return_inverse=returnInverse, return_counts=True, dim=dim)
  aclnnApplyTopKTopP(logits, p, k): torch_npu.npu_top_k_top_p(logits, p, k)

  # Moving and indexing
  aclnnCat(tensors, dim): torch.cat(tensors, dim)
  aclnnStack(tensors, dim): torch.stack(tensors, dim)
  aclnnSplitWithSize(self, splitSize, dim): torch.split_with_sizes_copy(self, splitSize, dim)
  aclnnChannelShuffle(self, groups): torch.channel_shuffle(self, groups)
  aclnnFlip(self, dims): torch.flip(self, dims)
  aclnnRepeat(self, repeats): Tensor.repeat(self, repeats)
  aclnnRepeatInterleave | aclnnRepeatInterleaveInt(self, repeats, outputSize): torch.repeat_interleave(self, repeats)
  aclnnRepeatInterleaveWithDim | aclnnRepeatInterleaveIntWithDim(self, repeats, dim, outputSize):
    torch.repeat_interleave(self, repeats, dim)
  aclnnRepeatInterleaveTensor(repeats, outputSize): torch.repeat_interleave(repeats)
  aclnnTril(self, diagonal): torch.tril(self, diagonal)
  aclnnTriu(self, diagonal): torch.triu(self, diagonal)
  aclnnUnfoldGrad(gradOut, inputSizes, dim, size, step): aten.unfold_backward(gradOut, inputSizes, dim, size, step)
  aclnnEmbedding(weight, indices): F.embedding(indices, weight)
  aclnnEmbeddingDenseBackward(grad, indices, numWeights, paddingIdx, scaleGradByFreq):
    aten.embedding_dense_backward(grad, indices(indices, numWeights), numWeights, paddingIdx, scaleGradByFreq)
  aclnnEmbeddingRenorm(selfRef, indices, maxNorm, normType): torch.embedding_renorm_(selfRef, indices, maxNorm, normType)
  aclnnGather(self, dim, index): torch.gather(self, dim, index)
  aclnnIndexSelect(self, dim, index): torch.index_select(self, dim, index)
  aclnnIndex(self, indices): aten.index(self, indices)
  aclnnTake(self, index): torch.take(self, index)
  aclnnIndexAdd(self, dim, index, source, alpha): torch.index_add(self, dim, index, source, alpha=alpha)
  aclnnIndexFill(self, dim, index, value): torch.index_fill(self, dim, index, value)
  aclnnIndexFillTensor(self, dim, index, value): torch.index_fill(self, dim, torch.tensor(index), value)
  aclnnIndexPutImpl(selfRef, indices, values, accumulate, unsafe): torch.index_put_(selfRef, indices, values, accumulate)
  aclnnScatter | aclnnScatterValue(self, dim, index, src, reduce):
    torch.scatter(self, dim, index, src, reduce=[None, 'add', 'multiply'][reduce]) if reduce
    else torch.scatter(self, dim, index, src)
  aclnnIndexAddV2(self, dim, index, source, alpha, mode): torch.index_add(self, dim, index, source, alpha=alpha if mode else 1)
  aclnnNonzeroV2(self): torch.where(self)
  aclnnScatterReduce(self, dim, index, src, reduce, includeSelf):
    torch.scatter_reduce(self, dim, index, src, [None, 'sum', 'prod', 'amax', 'amin', 'mean'][reduce],
    include_self=flag(includeSelf)) if reduce else torch.scatter(self, dim, index, src)
  aclnnScatterAdd(self, dim, index, src): torch.scatter_add(self, dim, index, src)
  aclnnScatterNdUpdate(varRef, indices, updates):
    torch_npu.npu_scatter_nd_update_(varRef, coordinates(indices, varRef.shape), updates)
  aclnnInplaceScatterUpdate(data, indices, updates, axis): torch_npu.scatter_update_(data, indices, updates, axis)
  aclnnOneHot(self, numClasses, onValue, offValue, axis):
    F.one_hot(indices(self, numClasses), numClasses)
    if axis == -1 and min(numbers(onValue)) == 1 and max(numbers(offValue)) == 0
    else skip('torch puts ones and zeros along the last axis only')
  aclnnInplaceCopy(selfRef, src): Tensor.copy_(selfRef, src)
  aclnnInplaceFillDiagonal(selfRef, fillValue, wrap): Tensor.fill_diagonal_(selfRef, fillValue, flag(wrap))
  aclnnInplaceFillScalar(selfRef, value): Tensor.fill_(selfRef, value)
  aclnnInplaceFillTensor(selfRef, value): Tensor.fill_(selfRef, reshaped(value, []))
  aclnnInplaceMaskedFillScalar(selfRef, mask, value): Tensor.masked_fill_(selfRef, mask, value)
  aclnnInplaceMaskedFillTensor(selfRef, mask, value): Tensor.masked_fill_(selfRef, mask, reshaped(value, []))
  aclnnInplaceMaskedScatter(selfRef, mask, source): Tensor.masked_scatter_(selfRef, mask, source)
  aclnnInplaceOne(selfRef): torch.ones_like(selfRef)
  aclnnInplaceZero(selfRef): Tensor.zero_(selfRef)
  aclnnConstantPadNd(self, pad, value): torch.constant_pad_nd(self, pad, value)
  aclnnReflectionPad1d(self, padding): aten.reflection_pad1d(self, padding)
  aclnnReflectionPad1dBackward(gradOutput, self, padding): aten.reflection_pad1d_backward(gradOutput, self, padding)
  aclnnReflectionPad2d(self, padding): aten.reflection_pad2d(self, padding)
  aclnnReflectionPad2dBackward(gradOutput, self, padding): aten.reflection_pad2d_backward(gradOutput, self, padding)
  aclnnReflectionPad3d(self, padding): aten.reflection_pad3d(self, padding)
  aclnnReflectionPad3dBackward(gradOutput, self, padding): aten.reflection_pad3d_backward(gradOutput, self, padding)
  aclnnReplicationPad1d(self, padding): aten.replication_pad1d(self, padding)
  aclnnReplicationPad1dBackward(gradOutput, self, padding): aten.replication_pad1d_backward(gradOutput, self, padding)
  aclnnReplicationPad2d(self, padding): aten.replication_pad2d(self, padding)
  aclnnReplicationPad2dBackward(gradOutput, self, padding): aten.replication_pad2d_backward(gradOutput, self, padding)
  aclnnReplicationPad3d(self, padding): aten.replication_pad3d(self, padding)
  aclnnReplicationPad3dBackward(gradOutput, self, padding): aten.replication_pad3d_backward(gradOutput, self, padding)

  # New tensors. Random ones are judged by their distribution, so the seed and the offset play no part.
  aclnnArange(start, end, step):
    torch.arange(min(start, end), max(start, end), step or 1) if step >= 0
    else torch.arange(max(start, end), min(start, end), step)
  aclnnRange(start, end, step):
    torch.range(min(start, end), max(start, end), step or 1) if step >= 0
    else torch.range(max(start, end), min(start, end), step)
  aclnnEye(n, m): torch.eye(n, m)
  aclnnLinspace(start, end, steps): torch.linspace(start, end, steps)
  aclnnAffineGrid(theta, size, alignCorners): torch.affine_grid_generator(theta, size, alignCorners)
  aclnnInplaceNormal(selfRef, mean, std, seed, offset): Tensor.normal_(selfRef, mean, std)
  aclnnInplaceRandom(selfRef, low, high, seed, offset): Tensor.random_(selfRef, low, high)
  aclnnInplaceUniform(selfRef, low, high, seed, offset): Tensor.uniform_(selfRef, low, high)
  aclnnMultinomial(self, numsamples, replacement, seed, offset): torch.multinomial(self, numsamples, replacement)
  aclnnInplaceNormalTensor(selfRef, mean, std, seedTensor, offsetTensor, offset): Tensor.normal_(selfRef, mean, std)
  aclnnInplaceRandomTensor(selfRef, low, high, seedTensor, offsetTensor, offset): Tensor.random_(selfRef, low, high)
  aclnnMultinomialTensor(self, numsamples, replacement, seedTensor, offsetTensor, offset):
    torch.multinomial(self, numsamples, replacement)
  aclnnRandperm(n, seed, offset): torch.randperm(n)

  # Matrix products and convolutions. ATK's files list the output, whose values are not read.
  aclnnMatmul(self, mat2, out=None, cubeMathType=0, **_): using(torch.matmul(self, mat2), cube_math_type=cubeMathType)
  aclnnMm(self, mat2, out=None, cubeMathType=0): using(torch.mm(self, mat2), cube_math_type=cubeMathType)
  aclnnMv(self, vec, out=None, cubeMathType=0): using(torch.mv(self, vec), cube_math_type=cubeMathType)
  aclnnBatchMatMul(self, mat2, out=None, cubeMathType=0, **_): using(torch.bmm(self, mat2), cube_math_type=cubeMathType)
  aclnnAddmm(self, first, second, beta=1, alpha=1, out=None, cubeMathType=0):
    using(torch.addmm(self, first, second, beta=beta, alpha=alpha), cube_math_type=cubeMathType)
  aclnnAddmv(self, first, second, beta=1, alpha=1, out=None, cubeMathType=0):
    using(torch.addmv(self, first, second, beta=beta, alpha=alpha), cube_math_type=cubeMathType)
  aclnnAddbmm(self, first, second, beta=1, alpha=1, out=None, cubeMathType=0):
    using(torch.addbmm(self, first, second, beta=beta, alpha=alpha), cube_math_type=cubeMathType)
  aclnnBaddbmm(self, first, second, beta=1, alpha=1, out=None, cubeMathType=0):
    using(torch.baddbmm(self, first, second, beta=beta, alpha=alpha), cube_math_type=cubeMathType)
  aclnnLinalgCross(self, other, dim): torch.linalg.cross(self, other, dim=dim)
  aclnnSlogdet(self): torch.linalg.slogdet(self)
  aclnnConvolution(input, weight, bias, stride, padding, dilation, transposed, outputPadding, groups, cubeMathType):
    using(torch.convolution(input, weight, bias if bias and bias.ndim and bias.size else None, stride, padding, dilation,
    transposed, outputPadding, groups), conv_allow_hf32=cubeMathType in [1, 3])
    if cubeMathType != 2 else skip('torch_npu has no setting that rounds the operands of a convolution to float16')
  ? aclnnConvolutionBackward(gradOutput, input, weight, biasSizes, stride, padding, dilation, transposed, outputPadding,
    groups, outputMask, cubeMathType)
  : using(aten.convolution_backward(gradOutput, input, weight, biasSizes, stride, padding, dilation, transposed,
    outputPadding, groups, outputMask), conv_allow_hf32=cubeMathType in [1, 3])
    if cubeMathType != 2 else skip('torch_npu has no setting that rounds the operands of a convolution to float16')
  aclnnConvDepthwise2d(self, weight, kernelSize, bias, stride, padding, dilation, cubeMathType):
    using(F.conv2d(self, weight, bias, stride, padding, dilation, self.shape[1]), conv_allow_hf32=cubeMathType in [1, 3])
    if cubeMathType != 2 else skip('torch_npu has no setting that rounds the operands of a convolution to float16')
  aclnnConvTbc(self, weight, bias, pad, cubeMathType):
    using(torch.conv_tbc(self, weight, bias, pad), conv_allow_hf32=cubeMathType in [1, 3])
    if cubeMathType != 2 else skip('torch_npu has no setting that rounds the operands of a convolution to float16')
  aclnnConvTbcBackward(self, input, weight, bias, pad, cubeMathType):
    using(aten.conv_tbc_backward(self, input, weight, bias, pad), conv_allow_hf32=cubeMathType in [1, 3])
    if cubeMathType != 2 else skip('torch_npu has no setting that rounds the operands of a convolution to float16')

  # Pooling. A maximum's indices have a layout of their own on the NPU, so its gradient goes through the forward call.
  aclnnAdaptiveAvgPool2d(self, outputSize): aten._adaptive_avg_pool2d(self, outputSize)
  aclnnAdaptiveAvgPool2dBackward(gradOutput, self): aten._adaptive_avg_pool2d_backward(gradOutput, self)
  aclnnAdaptiveMaxPool2d(self, outputSize): F.adaptive_max_pool2d(self, outputSize)
  aclnnAdaptiveMaxPool2dBackward(gradOutput, self, indices, outputSize):
    grad(F.adaptive_max_pool2d(variable(self), outputSize), gradOutput)
  aclnnAvgPool2d(self, kernelSize, stride, padding, ceilMode, countIncludePad, divisorOverride, cubeMathType):
    F.avg_pool2d(self, kernelSize, stride, padding, ceilMode, countIncludePad, divisorOverride or None)
  aclnnAvgPool2dBackward(gradOutput, self, kernel, stride, padding, ceilMode, countIncludePad, divisor, cubeMathType):
    aten.avg_pool2d_backward(gradOutput, self, kernel, stride, padding, ceilMode, countIncludePad, divisor or None)
  aclnnMaxUnpool2d(self, indices, outputSize):
    aten.max_unpool2d(self, distinct(indices, outputSize[-2] * outputSize[-1], -2, -1), outputSize[-2:])
  aclnnAdaptiveAvgPool3d(self, outputSize): aten._adaptive_avg_pool3d(self, outputSize)
  aclnnAdaptiveAvgPool3dBackward(gradOutput, self): aten._adaptive_avg_pool3d_backward(gradOutput, self)
  aclnnAdaptiveMaxPool3d(self, outputSize): F.adaptive_max_pool3d(self, outputSize)
  aclnnAdaptiveMaxPool3dBackward(gradOutput, self, indices, outputSize):
    grad(F.adaptive_max_pool3d(variable(self), outputSize), gradOutput)
  aclnnAvgPool3d(self, kernelSize, stride, padding, ceilMode, countIncludePad, divisorOverride):
    F.avg_pool3d(self, kernelSize, stride, padding, ceilMode, countIncludePad, divisorOverride or None)
  aclnnAvgPool3dBackward(gradOutput, self, kernel, stride, padding, ceilMode, countIncludePad, divisor):
    aten.avg_pool3d_backward(gradOutput, self, kernel, stride, padding, ceilMode, countIncludePad, divisor or None)
  aclnnMaxUnpool3d(self, indices, outputSize, stride, padding):
    aten.max_unpool3d(self, distinct(indices, outputSize[-3] * outputSize[-2] * outputSize[-1], -3, -2, -1),
    outputSize[-3:], stride, padding)
  aclnnMaxPool2dWithIndices(self, kernelSize, stride, padding, dilation, ceilMode):
    F.max_pool2d(self, kernelSize, stride, padding, dilation, ceilMode)
  aclnnMaxPool2dWithIndicesBackward(gradOutput, self, indices, kernelSize, stride, padding, dilation, ceilMode):
    grad(F.max_pool2d(variable(self), kernelSize, stride, padding, dilation, ceilMode), gradOutput)
  aclnnMaxPool2dWithMask(self, kernelSize, stride, padding, dilation, ceilMode):
    F.max_pool2d(self, kernelSize, stride, padding, dilation, ceilMode)
  aclnnMaxPool2dWithMaskBackward(gradOutput, self, indices, kernelSize, stride, padding, dilation, ceilMode):
    grad(F.max_pool2d(variable(self), kernelSize, stride, padding, dilation, ceilMode), gradOutput)
  aclnnMaxPool3dWithArgmax(self, kernelSize, stride, padding, dilation, ceilMode):
    F.max_pool3d(self, kernelSize, stride, padding, dilation, ceilMode)
  aclnnMaxPool3dWithArgmaxBackward(gradOutput, self, indices, kernelSize, stride, padding, dilation, ceilMode):
    grad(F.max_pool3d(variable(self), kernelSize, stride, padding, dilation, ceilMode), gradOutput)

  # Norms
  aclnnBatchNorm(input, weight, bias, runningMean, runningVar, training, momentum, eps):
    F.batch_norm(input, runningMean, runningVar, weight, bias, training, momentum, eps)
  aclnnGroupNorm(self, gamma, beta, N, C, HxW, group, eps): F.group_norm(self, group, gamma, beta, eps)
  aclnnGroupNormBackward(gradOut, input, mean, rstd, gamma, N, C, HxW, group, outputMask):
    grad(F.group_norm(variable(input), group, variable(gamma)), gradOut)
  aclnnGroupNormSilu(self, gamma, beta, group, eps): torch_npu.npu_group_norm_silu(self, gamma, beta, group, eps)
  aclnnGroupNormSwish(x, gamma, beta, numGroups, dataFormat, eps, activateSwish, swishScale):
    torch_npu.npu_group_norm_swish(x, numGroups, gamma, beta, eps, swishScale) if activateSwish
    else skip('torch_npu always applies the activation')
  aclnnLayerNorm(input, normalizedShape, weight, bias, eps=None):
    F.layer_norm(input, normalizedShape, eps=weight) if eps == None
    else F.layer_norm(input, normalizedShape, weight, bias, eps)
  aclnnLayerNormBackward(gradOut, input, normalizedShape, mean, rstd, weight, bias, outputMask):
    aten.native_layer_norm_backward(gradOut, input, normalizedShape, mean, rstd, weight, bias, outputMask)
  aclnnRmsNorm(x, gamma, epsilon): torch_npu.npu_rms_norm(x, gamma, epsilon)
  aclnnRmsNormGrad(dy, x, rstd, gamma): grad(torch_npu.npu_rms_norm(variable(x), variable(gamma)), dy)
  aclnnBatchNormBackward(gradOut, input, weight, runningMean, runningVar, saveMean, saveInvstd, training, eps, outputMask):
    aten.native_batch_norm_backward(gradOut, input, weight, runningMean, runningVar, saveMean, saveInvstd, training, eps,
    outputMask)
  aclnnGemmaRmsNorm(x, gamma, epsilon): torch_npu.npu_gemma_rms_norm(x, gamma, epsilon)
  aclnnAddRmsNorm(x1, x2, gamma, epsilon, kernelType=None): torch_npu.npu_add_rms_norm(x1, x2, gamma, epsilon)
  aclnnAddLayerNorm(x1, x2, gamma, beta, bias, epsilon, additionalOutput):
    skip('torch_npu passes no bias') if bias else torch_npu.npu_add_layer_norm(x1, x2, gamma, beta, epsilon, additionalOutput)
  aclnnDeepNorm(x, gx, beta, gamma, alpha, epsilon): torch_npu.npu_deep_norm(x, gx, beta, gamma, alpha, epsilon)

  # Losses
  aclnnBinaryCrossEntropy(self, target, weight, reduction): aten.binary_cross_entropy(self, target, weight, reduction)
  aclnnBinaryCrossEntropyBackward(gradOutput, self, target, weight, reduction):
    aten.binary_cross_entropy_backward(gradOutput, self, target, weight, reduction)
  aclnnBinaryCrossEntropyWithLogits(self, target, weight, posWeight, reduction):
    torch.binary_cross_entropy_with_logits(self, target, weight, posWeight, reduction)
  aclnnBinaryCrossEntropyWithLogitsBackward(gradOutput, self, target, weight, posWeight, reduction):
    grad(torch.binary_cross_entropy_with_logits(variable(self), target, weight, posWeight, reduction),
    reshaped(gradOutput, []) if reduction else gradOutput)
  aclnnCtcLoss(logProbs, targets, inputLengths, targetLengths, blank, zeroInfinity):
    torch.ctc_loss(logProbs, targets, inputLengths, targetLengths, blank, 0, zeroInfinity)
  aclnnKlDiv(self, target, reduction, logTarget): torch.kl_div(self, target, reduction, log_target=logTarget)
  aclnnKlDivBackward(gradOutput, self, target, reduction, logTarget):
    grad(torch.kl_div(variable(self), target, reduction, log_target=logTarget),
    reshaped(gradOutput, []) if reduction else gradOutput) if reduction != 3 else skip('torch divides by the batch itself')
  aclnnL1Loss(self, target, reduction): aten.l1_loss(self, target, reduction)
  aclnnL1LossBackward(gradOutput, self, target, reduction):
    grad(aten.l1_loss(variable(self), target, reduction), reshaped(gradOutput, []) if reduction else gradOutput)
  aclnnMseLoss(self, target, reduction): aten.mse_loss(self, target, reduction)
  aclnnMseLossBackward(gradOutput, self, target, reduction): aten.mse_loss_backward(gradOutput, self, target, reduction)
  aclnnMultilabelMarginLoss(self, target, reduction): aten.multilabel_margin_loss(self, target, reduction)
  aclnnNLLLossBackward(gradOutput, self, target, weight, reduction, ignoreIndex, totalWeight):
    aten.nll_loss_backward(gradOutput, self, target, weight, reduction, ignoreIndex, totalWeight)
  aclnnNLLLoss2dBackward(gradOutput, self, target, weight, reduction, ignoreIndex, totalWeight):
    aten.nll_loss2d_backward(gradOutput, self, target, weight, reduction, ignoreIndex, totalWeight)
  aclnnSmoothL1Loss(self, target, reduction, beta): aten.smooth_l1_loss(self, target, reduction, beta)
  aclnnSmoothL1LossBackward(gradOut, self, target, reduction, beta):
    aten.smooth_l1_loss_backward(gradOut, self, target, reduction, beta)
  aclnnSoftMarginLoss(self, target, reduction): aten.soft_margin_loss(self, target, reduction)
  aclnnSoftMarginLossBackward(gradOutput, self, target, reduction):
    aten.soft_margin_loss_backward(gradOutput, self, target, reduction)

  # Quantisation and fused operators
  aclnnDynamicQuant(x, smoothScales=None): torch_npu.npu_dynamic_quant(x, smooth_scales=smoothScales)
  aclnnAscendAntiQuant(x, scale, offset, dstType, sqrtMode):
    skip('torch_npu never squares the scale') if sqrtMode
    else torch_npu.npu_anti_quant(x, scale, offset=offset, dst_dtype=dtype(dstType))
  aclnnFakeQuantPerChannelAffineCachemask(self, scale, zeroPoint, axis, quantMin, quantMax):
    aten.fake_quantize_per_channel_affine_cachemask(self, scale, zeroPoint, axis, quantMin, quantMax)
  aclnnFakeQuantPerTensorAffineCachemask(self, scale, zeroPoint, fakeQuantEnabled, quantMin, quantMax):
    torch._fake_quantize_per_tensor_affine_cachemask_tensor_qparams(self, scale, zeroPoint,
    torch.tensor(1 if fakeQuantEnabled >= 1 else 0), quantMin, quantMax)
  aclnnTransformBiasRescaleQkv(qkv, qkvBias, numHeads): torch._transform_bias_rescale_qkv(qkv, qkvBias, numHeads)

# torch_npu never calls these functions. Each call computes the same values with another of CANN's operators.
equivalents:
  aclnnArgsort(self, dim, descending): torch.argsort(self, dim, descending)
  aclnnBernoulli(self, prob, seed, offset): Tensor.bernoulli_(self, prob)
  aclnnBernoulliTensor(self, prob, seed, offset): Tensor.bernoulli_(self, prob)
  aclnnCircularPad2d | aclnnCircularPad3d(self, padding): F.pad(self, padding, 'circular')
  aclnnCircularPad2dBackward | aclnnCircularPad3dBackward(gradOutput, self, padding):
    grad(F.pad(variable(self), padding, 'circular'), gradOutput)
  aclnnDiagFlat(self, diagonal): torch.diagflat(self, diagonal)
  aclnnEinsum(tensors, equation): torch.einsum(equation, tensors)
  aclnnExpand(self, size): torch.expand_copy(self, size)
  aclnnForeachAddcdivList(x1, x2, x3, scalars): torch._foreach_addcdiv(x1, x2, x3, numbers(scalars))
  aclnnForeachAddcmulList(x1, x2, x3, scalars): torch._foreach_addcmul(x1, x2, x3, numbers(scalars))
  aclnnGatherV2(self, dim, index): aten.index(self, [None] * (dim % self.ndim) + [index])
  aclnnGatherNd(self, indices, negativeIndexSupport): aten.index(self, torch.unbind(coordinates(indices, self.shape), -1))
  aclnnTfScatterAdd(varRef, indices, updates):
    torch.index_add(varRef, 0, reshaped(indices, [indices.size]), reshaped(updates, [indices.size] + varRef.shape[1:]))
  aclnnGeGluBackward(gradOutput, self, gelu, dim, approximate):
    grad(torch_npu.npu_geglu(variable(self), dim, approximate), gradOutput)
  aclnnGroupNormSiluV2(self, gamma, beta, group, eps, activateSilu):
    torch_npu.npu_group_norm_silu(self, gamma, beta, group, eps) if activateSilu
    else F.group_norm(self, group, gamma, beta, eps)
  aclnnApplyGradientDescent(var, alpha, delta): Tensor.sub_(var, delta, alpha=number(alpha))
  aclnnFusedMulAddN(x1, x2, x3): torch.add(x2, x1, alpha=number(x3))
  aclnnSeluBackward(gradOutput, result): aten.elu_backward(gradOutput, 1.6732632423543772, 1.0507009873554805, 1, True, result)
  aclnnGeGlu(self, dim, approximate): torch_npu.npu_geglu(self, dim, approximate)
  aclnnGemm(A, B, C, alpha, beta, transA, transB, out=None, cubeMathType=0):
    using(torch.addmm(C, Tensor.mT(A) if transA else A, Tensor.mT(B) if transB else B, beta=beta, alpha=alpha),
    cube_math_type=cubeMathType)
  aclnnGlobalAveragePool(self): torch.mean(self, range(2, self.ndim), True)
  aclnnGlobalMaxPool(self): torch.amax(self, range(2, self.ndim), True)
  aclnnHeaviside(input, values): torch.heaviside(input, values)
  aclnnIsInf(x): torch.isinf(x)
  aclnnLayerNormWithImplMode(input, normalizedShape, weight, bias, eps, implMode):
    F.layer_norm(input, normalizedShape, weight, bias, eps)
  aclnnMaxPool(self, kernelShape, strides, autoPad, pads, dilations, ceilMode):
    F.max_pool2d(self, kernelShape, strides, pads, dilations, flag(ceilMode))
  aclnnMaxV2(self, dims, keepDims, noopWithEmptyDims):
    torch.amax(self, dims, keepDims) if dims or not noopWithEmptyDims else torch.clone(self)
  aclnnMeanV2(self, dim, keepDim, noopWithEmptyAxes):
    torch.mean(self, dim, keepDim) if dim or not noopWithEmptyAxes else torch.clone(self)
  aclnnPdistForward(self, p): torch.pdist(self, p)
  aclnnPermute(self, dims): torch.permute_copy(self, dims)
  aclnnSelu(self): torch.selu(self)
  aclnnSlice(self, dim, start, end, step): torch.slice_copy(self, dim, start, end, step)
  aclnnSliceV2(self, starts, ends, axes, steps):
    Tensor.contiguous(Tensor.__getitem__(self, slices(self, starts, ends, steps, axes)))
