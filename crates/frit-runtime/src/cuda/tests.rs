//! All that becomes of CUDA C++, PTX and cubins before the driver loads them, which needs no GPU.

use frit_ir::DType::{F32, F64, I8, I32, U8, U32, U64};

use super::nvrtc::Nvrtc;
use crate::foreign::Parameter::{self, Buffer, Local, Scalar};
use crate::foreign::{Binary, Language, Source, Unit, check_signature};
use crate::testing;

/// A major version of CUDA with which every NVRTC that we know goes.
const NEWEST: i32 = 13;

const CUDA: &str = r#"
template <class T> __global__ void saxpy(T a, const T *__restrict__ x, T *y, unsigned n) { y[n] += a * x[n] * SCALE; }
struct Pair { float a, b; };
namespace inner { static __global__ void odd(char c, Pair p, float4 *v, volatile bool *b) { v->x = c + p.a + *b; } }
extern "C" __global__ void nothing() {}
"#;

const PTX: &str = r#"
.version 7.0
.target sm_70
.address_size 64
// .entry fill(.param .u8 commented), a "quote, and café
.visible .entry fill_more(.param .align 8 .b8 pair[16]) { ret; }
.visible .entry fill(.param .u64 .ptr .global .align 4 out, /* a, b) */ .param .f32 value)
.reqntid 8, 4
{ ret; }
"#;

fn source(language: Language, code: &[u8]) -> Source {
    Source { language, path: None, code: code.into(), options: vec![], defines: vec![], headers: vec![] }
}

fn has_nvrtc() -> bool {
    Nvrtc::get(NEWEST, 90).inspect_err(|reason| testing::skip("nvrtc", reason)).is_ok()
}

fn compile(source: &Source, functions: &[&str]) -> Result<Binary, String> {
    let assemble = |ptx| testing::assemble(&String::from_utf8(ptx).unwrap(), 90).ok_or("no ptxas".into());
    super::foreign::compile(&Unit::new(source, functions)?, 90, || Nvrtc::get(NEWEST, 90), assemble)
}

/// Why a declaration is refused, or nothing.
fn verdict(binary: &Binary, entry: usize, declared: &[Parameter]) -> String {
    check_signature(declared, binary.entries[entry].parameters.as_deref(), false).err().unwrap_or_default()
}

#[test]
fn nvrtc_gives_each_instance_with_its_parameters() {
    if !has_nvrtc() {
        return;
    }
    let defines = [("SCALE", "2"), ("code", "1"), ("value", "")].map(|(name, value)| (name.into(), value.into()));
    let mut source = Source { defines: defines.into(), ..source(Language::CudaCpp, CUDA.as_bytes()) };
    let binary = compile(&source, &["saxpy<float>", "&saxpy<double>", "inner::odd", "nothing"]).unwrap();
    assert_eq!(Binary::decode(&binary.encode()).as_ref(), Some(&binary));
    let floats = [Scalar(F32), Buffer(F32), Buffer(F32), Scalar(U32)];
    assert_eq!(verdict(&binary, 0, &floats), "");
    assert_eq!(verdict(&binary, 0, &[Scalar(F32), Local(U8), Buffer(F32), Buffer(F32), Scalar(I32)]), "");
    assert_eq!(
        verdict(&binary, 1, &floats),
        "parameter 1 is declared as f32, and the compiled one is a float of 64 bits"
    );
    for (place, wrong) in [(0, Scalar(I32)), (1, Buffer(F64)), (2, Buffer(I32)), (2, Scalar(U64)), (3, Scalar(U64))] {
        let mut declared = floats;
        declared[place] = wrong;
        assert!(verdict(&binary, 0, &declared).starts_with(&format!("parameter {}", place + 1)), "{declared:?}");
    }
    assert_eq!(verdict(&binary, 2, &[Scalar(I8), Scalar(U64), Buffer(F32), Buffer(U8)]), "");
    assert!(verdict(&binary, 2, &[Scalar(I8), Scalar(F32), Buffer(F32), Buffer(U8)]).contains("value of 64 bits"));
    assert_eq!(verdict(&binary, 3, &floats), "it is declared with 4 parameters, and the compiled one has 0");
    assert!(verdict(&binary, 3, &[Local(U8), Local(U8)]).contains("more than once"));

    // Without C++11 there is no probe, and the cubin still tells the sizes.
    source.options.push("-std=c++03".into());
    let binary = compile(&source, &["saxpy<float>", "saxpy<double>"]).unwrap();
    assert!(verdict(&binary, 0, &floats).is_empty() && verdict(&binary, 1, &floats).contains("64 bits"));
}

#[test]
fn nvrtc_s_failures_are_explained() {
    let absent = Nvrtc::find(&["/nowhere/libnvrtc.so.12".into()], 12, 90).err().unwrap();
    assert!(["/nowhere", "nvidia-cuda-nvrtc", "FRIT_NVRTC"].iter().all(|word| absent.contains(word)), "{absent}");
    if !has_nvrtc() {
        return;
    }
    let too_new = Nvrtc::get(NEWEST, 10).err().unwrap();
    assert!(too_new.contains("none for this GPU"), "{too_new}");
    let mut source = Source { defines: vec![("A".into(), "1".into())], ..source(Language::CudaCpp, CUDA.as_bytes()) };
    let log = compile(&source, &["saxpy<float>"]).unwrap_err();
    assert!(log.contains("source.cu(2)") && log.contains("SCALE") && !log.contains("frit_"), "{log}");
    source.options.push("-DSCALE=1".into());
    assert!(compile(&source, &["daxpy"]).unwrap_err().contains("daxpy"));
    for option in ["--abacus", "--pch"] {
        source.options[0] = option.into();
        assert!(compile(&source, &["nothing"]).unwrap_err().contains(option));
    }
}

#[test]
fn ptx_and_cubins_tell_their_parameters_and_required_sizes() {
    if testing::assemble(&PTX.replace('é', "e"), 90).is_none() {
        return;
    }
    let saved = [b"\xef\xbb\xbf", PTX.replace('\n', "\r\n").as_bytes(), b"// \xe9\0"].concat();
    let ptx = compile(&source(Language::Ptx, &saved), &["fill", "fill_more"]).unwrap();
    let cubin = compile(&source(Language::Cubin, &ptx.image), &["fill", "fill_more"]).unwrap();
    for binary in [&ptx, &cubin] {
        assert_eq!([0, 1].map(|entry| binary.entries[entry].required_group_size), [Some([8, 4, 1]), None]);
        assert_eq!(verdict(binary, 0, &[Buffer(F32), Scalar(F32)]), "");
        assert!(verdict(binary, 0, &[Buffer(F32), Scalar(F64)]).contains("32 bits"));
        assert!(verdict(binary, 0, &[Buffer(F32), Buffer(F32)]).contains("32 bits"));
        assert!(verdict(binary, 0, &[Buffer(F32)]).contains("has 2"));
        assert!(verdict(binary, 1, &[Buffer(F32)]).contains("128 bits"));
    }
    assert!(verdict(&ptx, 0, &[Buffer(F32), Scalar(I32)]).contains("a float of 32 bits"));

    let missing = compile(&source(Language::Cubin, &ptx.image), &["fil"]).unwrap_err();
    assert!(missing.contains("no kernel fil;") && missing.contains("fill_more"), "{missing}");
    for len in 0..ptx.image.len() {
        let refusal = compile(&source(Language::Cubin, &ptx.image[..len]), &["fill"]).unwrap_err();
        assert!(refusal.contains(if len < 20 { "isn't a cubin" } else { "cut short" }), "{len}: {refusal}");
    }
}

#[test]
fn only_a_call_beside_a_barrier_for_whole_warps_is_kept_from_the_linker() {
    let has_gpu = testing::devices().iter().any(|device| device.name() == "cuda:0");
    let gpu = has_gpu.then(|| super::Gpu::open(super::Driver::get().unwrap(), 0).unwrap());
    let is_unlinked = |instruction: &str, barrier: &str| {
        let bits = &instruction.split(' ').next().unwrap().rsplit('.').next().unwrap()[1..];
        let ptx = format!(
            ".version 7.0 .target sm_70 .address_size 64 .visible .entry f(.param .u64 at) {{
                .reg .b64 p; .reg .b{bits} x, y; ld.param.u64 p, [at];
                ld.global.b{bits} x, [p]; ld.global.b{bits} y, [p + 8];
                {instruction}; {barrier} 0; st.global.b{bits} [p], x; ret;
            }}"
        );
        let cubin = match &gpu {
            Some(gpu) => super::module::assemble(gpu.context, ptx.clone().into()).unwrap(),
            None => testing::assemble(&ptx, 90)?,
        };
        let unit = Unit::new(&source(Language::Ptx, ptx.as_bytes()), &["f"]).unwrap();
        let binary = super::foreign::compile(&unit, 90, || Nvrtc::get(NEWEST, 90), |_| Ok(cubin)).unwrap();
        Some(binary.image.starts_with(b".version"))
    };
    let calls =
        ["div.rn.f64 x, x, y", "rem.u64 x, x, y", "div.u16 x, x, y", "rem.s16 x, x, y", "rsqrt.approx.f64 x, x"];
    for call in calls {
        assert_ne!(is_unlinked(call, "bar.sync"), Some(false), "{call}");
        assert_ne!(is_unlinked(call, "barrier.sync.aligned"), Some(false), "{call}");
        assert_ne!(is_unlinked(call, "barrier.sync"), Some(true), "{call}");
    }
    for plain in ["div.u32 x, x, y", "rsqrt.approx.f32 x, x"] {
        assert_ne!(is_unlinked(plain, "bar.sync"), Some(true), "{plain}");
    }
}
