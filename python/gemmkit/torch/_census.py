"""What `invariant()` does with each of PyTorch's CPU operators that it has no kernel for.

One that is not named here raises an error, so an operator of a later PyTorch cannot escape. A name
covers its overloads and its in-place form.
"""

import re

# They round no sum: they move, compare, count, convert or draw.
WITHOUT_SUMS = frozenset(
    """
    __ilshift__ __irshift__ __lshift__ __rshift__ _aminmax _amp_foreach_non_finite_check_and_unscale
    _amp_update_scale _assert_async _convert_indices_from_coo_to_csr
    _convert_indices_from_csr_to_coo _convert_weight_to_int4pack_for_cpu _cummax_helper
    _cummin_helper _dirichlet_grad _dyn_quant_pack_4bit_weight _efficientzerotensor
    _empty_affine_quantized _empty_per_channel_affine_quantized
    _fake_quantize_learnable_per_channel_affine _fake_quantize_learnable_per_tensor_affine
    _fake_quantize_per_tensor_affine_cachemask_tensor_qparams _foobar _functional_assert_async
    _fused_adagrad _fused_adam _fused_adamw _fused_sdp_choice _fused_sgd _histogramdd_bin_edges
    _int_mm _jagged_to_padded_dense_forward _local_scalar_dense _make_dep_token
    _make_per_channel_quantized_tensor _make_per_tensor_quantized_tensor
    _nested_compute_contiguous_strides_offsets _nested_from_padded _nested_tensor_from_mask
    _nested_tensor_from_mask_left_aligned _nested_view_from_buffer _padded_dense_to_jagged_forward
    _reshape_alias _sample_dirichlet _spdiags _stack _standard_gamma _standard_gamma_grad
    _test_functorch_fallback _test_optional_filled_intlist _test_optional_floatlist
    _test_optional_intlist _to_sparse _to_sparse_bsc _to_sparse_bsr _to_sparse_csc _to_sparse_csr
    _unique _unique2 _upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d
    _validate_compressed_sparse_indices adaptive_max_pool2d adaptive_max_pool3d all amax amin
    aminmax any arange argmax argmin as_strided bernoulli binomial bucketize cat cauchy
    channel_shuffle complex count_nonzero dequantize empty empty_strided exponential eye
    fake_quantize_per_channel_affine_cachemask fake_quantize_per_tensor_affine_cachemask fill flip
    fractional_max_pool2d fractional_max_pool3d from_file gather geometric hash_tensor histc im2col
    index index_copy index_fill index_select is_set_to isin kthvalue linspace log_normal logspace
    lu_unpack masked_fill masked_scatter masked_select max max_pool2d_with_indices
    max_pool3d_with_indices max_unpool2d max_unpool3d median min mode multinomial nanmedian
    narrow_copy native_channel_shuffle native_dropout nll_loss2d_backward nll_loss_backward nonzero
    nonzero_static normal pixel_shuffle pixel_unshuffle poisson polar quantize_per_channel
    quantize_per_tensor random randperm range reflection_pad1d reflection_pad2d reflection_pad3d
    repeat_interleave replication_pad1d replication_pad2d replication_pad3d resize roll
    rrelu_with_noise searchsorted set sort take topk tril tril_indices triu triu_indices unfold
    uniform unique_consecutive unique_dim unique_dim_consecutive upsample_nearest1d
    upsample_nearest2d upsample_nearest3d view view_as_complex view_as_real zero
    """.split()  # noqa: SIM905
)

# PyTorch tags most of this kind as pointwise. The tests check that an element's place does not
# matter to any of them.
ELEMENTWISE = frozenset(
    """
    _add_relu _prelu_kernel _prelu_kernel_backward binary_cross_entropy_backward floor_divide
    glu_backward glu_backward_jvp glu_jvp hardshrink_backward hardsigmoid_backward hardswish
    hardswish_backward hardtanh_backward huber_loss_backward leaky_relu_backward
    log_sigmoid_backward log_sigmoid_forward mse_loss_backward rsub smooth_l1_loss_backward
    softshrink_backward
    """.split()  # noqa: SIM905
)

# They sum, and a test of each shows that a sample's values depend on neither batch nor threads.
INVARIANT_ALREADY = frozenset(
    """
    _adaptive_avg_pool2d _adaptive_avg_pool2d_backward _adaptive_avg_pool3d
    _adaptive_avg_pool3d_backward _cdist_backward _cdist_forward _ctc_loss _ctc_loss_backward
    _embedding_bag _embedding_bag_backward _embedding_bag_dense_backward _embedding_bag_forward_only
    _logcumsumexp _transformer_encoder_layer_fwd _upsample_bicubic2d_aa
    _upsample_bicubic2d_aa_backward _upsample_bilinear2d_aa _upsample_bilinear2d_aa_backward
    _upsample_nearest_exact1d_backward _upsample_nearest_exact2d_backward
    _upsample_nearest_exact3d_backward adaptive_avg_pool2d adaptive_avg_pool3d
    adaptive_max_pool2d_backward adaptive_max_pool3d_backward avg_pool2d avg_pool2d_backward
    avg_pool3d avg_pool3d_backward binary_cross_entropy bincount col2im cumprod cumsum
    embedding_dense_backward embedding_renorm fractional_max_pool2d_backward
    fractional_max_pool3d_backward grid_sampler_2d grid_sampler_2d_backward grid_sampler_3d
    grid_sampler_3d_backward huber_loss index_add index_reduce linalg_cross
    max_pool2d_with_indices_backward max_pool3d_with_indices_backward mse_loss multi_margin_loss
    multi_margin_loss_backward multilabel_margin_loss_backward multilabel_margin_loss_forward
    native_layer_norm nll_loss2d_forward nll_loss_forward reflection_pad1d_backward
    reflection_pad2d_backward reflection_pad3d_backward renorm replication_pad1d_backward
    replication_pad2d_backward replication_pad3d_backward scatter scatter_add scatter_reduce
    segment_reduce smooth_l1_loss trace unfold_backward upsample_bicubic2d
    upsample_bicubic2d_backward upsample_bilinear2d_backward upsample_linear1d
    upsample_linear1d_backward upsample_nearest1d_backward upsample_nearest2d_backward
    upsample_nearest3d_backward upsample_trilinear3d upsample_trilinear3d_backward
    """.split()  # noqa: SIM905
)

# Products that PyTorch computes outside the dense CPU kernels of `aten`, by their dispatch key.
OTHER_PRODUCTS = {
    "CPU": re.compile(
        r"(mkl|mkldnn|mkldnn_prepacked)::(?!_reorder|_mkl_reorder|.*prepack$).*"
        r"|(_?quantized|sparse)::.*(dynamic|linear_fp16_weight).*"
    ),
    "CompositeExplicitAutograd": re.compile(
        r"aten::(mkldnn_convolution|_nnpack_spatial_convolution)"
    ),
    "CompositeImplicitAutograd": re.compile(
        r"aten::(fbgemm_linear_(int8|fp16)_weight.*|quantized_.*_cell)"
    ),
    "SparseCPU": re.compile(r"aten::(addmm|bmm|hspmm|mm|mv|sspaddmm|_sparse_sparse_matmul)"),
    "SparseCsrCPU": re.compile(
        r"aten::(addmm|addmv|mm|sparse_sampled_addmm|_sparse_mm_reduce_impl)"
    ),
}
