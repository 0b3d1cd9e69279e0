"""All of our passes by name: the transforms, and the steps of lowering."""

from ..transforms import registry

PASSES: registry.Passes = {
    **registry.PASSES,
    **registry.lazy_passes(
        __package__,
        {
            "convert-kernel-to-cpu": ".kernel_to_cpu:ConvertKernelToCpu",
            "convert-kernel-to-ptx": ".kernel_to_ptx:ConvertKernelToPtx",
            "convert-ptx-to-llvm": ".ptx_to_llvm:ConvertPtxToLlvm",
        },
    ),
}
