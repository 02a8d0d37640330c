//! A back end, as the passes that all back ends share see it.

#[derive(Clone, Copy, Debug)]
pub struct Machine {
    /// The size of a vector.
    pub bytes: usize,
    /// The number of vector registers.
    pub registers: usize,
    /// Whether masks have registers of their own, which also make a partial vector cheap.
    pub masks: bool,
    /// The slowdown for each further time that the live values would fill the registers.
    pub spill_cost: f32,
    /// The most operations that interleaving may put into one loop.
    pub budget: usize,
}
