//! What a device can do. Algorithms are written once, against these facts and never against a back end's name.

/// A GPU's shared cache has a few times this for each compute unit, and a smaller array would leave some without a tile.
const TILED_BYTES_PER_UNIT: usize = 96 << 10;

/// What a device is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DeviceKind {
    /// A few cores, each of which runs one work-group at a time with its work-items in SIMD lanes.
    Cpu,
    /// Many resident work-groups, which hide each other's latency.
    Gpu,
}

/// The limits and traits of a device. None depends on the number of threads in use.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Capabilities {
    /// CPU or GPU.
    pub kind: DeviceKind,
    /// Whether element-wise results have the same bits as on every other exact device, a NaN's bits aside.
    pub exact: bool,
    /// The sub-group sizes (SIMD widths) on offer, ascending.
    pub sub_group_sizes: Vec<u32>,
    /// The most work-items in a work-group.
    pub max_group_size: u32,
    /// The size that any kernel may have, whatever its registers: a power of two, and at most the square of the widest
    /// sub-group.
    #[doc(hidden)]
    pub sure_group_size: u32,
    /// The most work-items along each axis of a work-group.
    pub max_group_shape: [u32; 3],
    /// Whether it computes in `f64`.
    pub has_f64: bool,
    /// How many times as long its arithmetic takes in `f64` as in `f32`.
    #[doc(hidden)]
    pub f64_slowdown: u32,
    /// Whether atomics take elements of 64 bits.
    pub atomics_64: bool,
    /// The most local memory that a work-group may use.
    pub local_memory_bytes: usize,
    /// The most bytes of arguments that a kernel may take, counting eight for each scalar.
    pub argument_bytes: usize,
    /// The bytes of arguments that each buffer takes.
    #[doc(hidden)]
    pub buffer_argument_bytes: usize,
    /// The multiprocessors of a GPU, or the compute units of an OpenCL device; 1 on the host.
    pub compute_units: u32,
    /// Whether a launch runs on the threads of this process, and is done when it returns. It can then be run in parts.
    #[doc(hidden)]
    pub is_synchronous: bool,
    /// Whether a kernel may ask that its work-items take effect one after the other, as an ordered scatter does.
    #[doc(hidden)]
    pub runs_in_order: bool,
    /// Whether it has a library that sorts and selects.
    #[doc(hidden)]
    pub has_sort_library: bool,
    /// Whether frit's own kernel for matrix products is about as quick as the device's library.
    #[doc(hidden)]
    pub has_quick_products: bool,
    /// The vector registers of a core, where frit allocates them; else 0.
    #[doc(hidden)]
    pub vector_registers: u32,
    /// The `f32` that fill one of those registers; else 0.
    #[doc(hidden)]
    pub register_lanes: u32,
    /// The size from which an output is better written past the caches, if it ever is.
    #[doc(hidden)]
    pub streaming_bytes: Option<usize>,
    /// The host's cores that the process may use; else 1. No result may depend on it.
    #[doc(hidden)]
    pub cores: usize,
    /// The size of a core's second cache, where that is known; else 0.
    #[doc(hidden)]
    pub second_cache_bytes: usize,
    /// The bytes that time steps may keep in that cache; 0 if the last one is quick enough.
    #[doc(hidden)]
    pub section_bytes: usize,
    /// The size from which an array leaves the caches between two time steps, if those can be tiled.
    #[doc(hidden)]
    pub tiled_bytes: Option<usize>,
}

impl Capabilities {
    /// What a kernel with so many buffers and scalars takes of [`argument_bytes`](Self::argument_bytes).
    #[doc(hidden)]
    pub fn bytes_of_arguments(&self, buffers: usize, scalars: usize) -> usize {
        buffers * self.buffer_argument_bytes + 8 * scalars
    }

    /// The local memory that frit's own kernels take at most. With more, too few work-groups would share a GPU's compute unit.
    #[doc(hidden)]
    pub fn usual_local_bytes(&self) -> usize {
        if self.kind == DeviceKind::Cpu { self.local_memory_bytes } else { self.local_memory_bytes.min(48 << 10) }
    }

    /// Whether frit itself puts work-items in vector registers, so that a work-group is best a single sub-group that
    /// loops. On any other device, whatever its kind, work-groups are laid out as for a GPU.
    #[doc(hidden)]
    pub fn is_simd(&self) -> bool {
        self.vector_registers > 0
    }

    /// A CPU with `registers` vector registers of `lanes` `f32` each, of which a value may span up to four, or as many as 32 lanes take.
    #[doc(hidden)]
    pub fn cpu(lanes: u32, registers: u32) -> Self {
        Self {
            kind: DeviceKind::Cpu,
            exact: true,
            sub_group_sizes: [4, 8, 16, 32, 64]
                .into_iter()
                .filter(|size| (lanes.min(8)..=(4 * lanes).max(32)).contains(size))
                .collect(),
            max_group_size: 1024,
            sure_group_size: 1024,
            max_group_shape: [1024; 3],
            has_f64: true,
            f64_slowdown: 2,
            atomics_64: true,
            local_memory_bytes: 1 << 20,
            argument_bytes: 1 << 15,
            buffer_argument_bytes: 8,
            compute_units: 1,
            is_synchronous: true,
            runs_in_order: true,
            has_sort_library: false,
            has_quick_products: false,
            vector_registers: registers,
            register_lanes: lanes,
            streaming_bytes: None,
            cores: 1,
            second_cache_bytes: 0,
            section_bytes: 0,
            tiled_bytes: None,
        }
    }

    /// A GPU with the limits that hold for every CUDA device.
    #[doc(hidden)]
    pub fn gpu(compute_units: u32) -> Self {
        Self {
            kind: DeviceKind::Gpu,
            exact: true,
            sub_group_sizes: vec![32],
            max_group_size: 1024,
            sure_group_size: 1024,
            max_group_shape: [1024, 1024, 64],
            has_f64: true,
            f64_slowdown: 2,
            atomics_64: true,
            local_memory_bytes: 48 << 10,
            argument_bytes: 4096,
            buffer_argument_bytes: 8,
            compute_units,
            is_synchronous: false,
            runs_in_order: false,
            has_sort_library: false,
            has_quick_products: false,
            vector_registers: 0,
            register_lanes: 0,
            streaming_bytes: None,
            cores: 1,
            second_cache_bytes: 0,
            section_bytes: 0,
            tiled_bytes: Some(compute_units as usize * TILED_BYTES_PER_UNIT),
        }
    }
}
