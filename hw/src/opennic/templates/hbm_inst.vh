// The card's HBM, for the memory port. UNTRIED: it has been linted only against a stand-in for the core.
`ifdef __au55c__
localparam int DPU_HBM_BITS = 34;
`else
localparam int DPU_HBM_BITS = 33;
`endif
wire dpu_hbm_presetn, dpu_hbm_is_initialised;
@WIRES@

// The core initialises the memory on its slow clock.
xpm_cdc_async_rst #(.INIT_SYNC_FF(1)) dpu_hbm_reset_inst (
  .src_arst(hbm_resetn), .dest_clk(ref_clk_100mhz), .dest_arst(dpu_hbm_presetn)
);
xpm_cdc_single #(.INIT_SYNC_FF(1)) dpu_hbm_ready_inst (
  .src_clk(ref_clk_100mhz), .src_in(dpu_hbm_is_initialised), .dest_clk(axis_aclk), .dest_out(hbm_ready)
);

/* verilator lint_off PINMISSING */
dpu_hbm dpu_hbm_inst (
@CONNECTIONS@
  .HBM_REF_CLK_0(ref_clk_100mhz),
  .APB_0_PCLK(ref_clk_100mhz),
  .APB_0_PRESET_N(dpu_hbm_presetn),
  .apb_complete_0(dpu_hbm_is_initialised)
);
/* verilator lint_on PINMISSING */

