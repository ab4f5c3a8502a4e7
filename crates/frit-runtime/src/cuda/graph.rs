//! A chain of our kernels as a CUDA graph. It is built node by node, since capturing our stream would take in what
//! other threads queue there meanwhile.

use std::any::Any;
use std::ffi::c_void;
use std::ptr::null_mut;

use super::context::Context;
use super::driver::{Handle, KernelNode, call};
use super::module::Module;
use super::stream::Stream;
use crate::{Error, Queued, backend};

pub(super) struct Graph {
    context: &'static Context,
    graph: Handle,
    nodes: Vec<Handle>,
    /// Null until it has been instantiated.
    instance: Handle,
}

/// Lends the description of a launch's node.
fn describe<T>(launch: &Queued, borrow: impl FnOnce(&KernelNode) -> T) -> T {
    let module: &Module =
        (&*launch.function.executable as &dyn Any).downcast_ref().expect("the kernel is this device's");
    let mut arguments = module.arguments(launch.buffers, launch.scalars);
    let mut parameter = arguments.as_mut_ptr().cast::<c_void>();
    borrow(&KernelNode {
        function: module.function,
        grid: [launch.groups, 1, 1],
        block: [module.group_size, 1, 1],
        shared_bytes: module.local_bytes,
        parameters: &mut parameter,
        extra: null_mut(),
    })
}

impl Graph {
    pub fn new(context: &'static Context, launches: &[Queued]) -> Result<Self, Error> {
        let Context { driver, name, .. } = context;
        let _entered = context.enter()?;
        let mut graph = Handle::default();
        // SAFETY: the pointer is to a local.
        unsafe { call!(driver, name, cuGraphCreate(&mut graph, 0)) }?;
        let mut this = Self { context, graph, nodes: Vec::new(), instance: Handle::default() };
        for launch in launches {
            let before = this.nodes.last_chunk::<1>().map_or(&[][..], |last| last);
            let mut node = Handle::default();
            // SAFETY: the driver copies the description and the arguments, and the earlier node is this graph's.
            describe(launch, |kernel| unsafe {
                call!(
                    driver,
                    name,
                    cuGraphAddKernelNode(
                        &mut node,
                        graph,
                        before.first().map_or(std::ptr::null(), |last| last),
                        before.len(),
                        kernel
                    )
                )
            })?;
            this.nodes.push(node);
        }
        // SAFETY: the graph is whole, and no log is asked for.
        unsafe { call!(driver, name, cuGraphInstantiate_v2(&mut this.instance, graph, null_mut(), null_mut(), 0)) }?;
        Ok(this)
    }
}

impl backend::Graph for Graph {
    fn rewrite(&mut self, nth: usize, launch: &Queued) -> Result<(), Error> {
        let Context { driver, name, .. } = self.context;
        let _entered = self.context.enter()?;
        // SAFETY: the node is this graph's, and has the same kernel. Launches that are already queued stay as they were.
        describe(launch, |kernel| unsafe {
            call!(driver, name, cuGraphExecKernelNodeSetParams(self.instance, self.nodes[nth], kernel))
        })
    }

    unsafe fn launch(&self, queue: &dyn backend::Queue) -> Result<(), Error> {
        let Context { driver, name, .. } = self.context;
        let stream = Stream::of(queue);
        // SAFETY: the caller's promises.
        stream.submit(|| unsafe { call!(driver, name, cuGraphLaunch(self.instance, stream.handle)) })
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        let Ok(_entered) = self.context.enter() else { return };
        // SAFETY: both are ours, and the driver keeps an instance until its launches are done.
        unsafe {
            if self.instance != Handle::default() {
                (self.context.driver.cuGraphExecDestroy)(self.instance);
            }
            (self.context.driver.cuGraphDestroy)(self.graph);
        }
    }
}
