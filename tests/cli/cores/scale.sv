// In the style of Vitis HLS with all its scalars in registers, which it reads as it is started:
//
//     for (i = 0; i < n; i++) out[i] = in[i] * gain + (bias >> 24) + trim;
//
// It refuses a gain of 13. `runs` is added too, which counts the runs since its reset.
module scale (
  input  logic        ap_clk, ap_rst_n,
  output logic        interrupt,
  input  logic [23:0] in_r_TDATA,
  input  logic        in_r_TVALID,
  output logic        in_r_TREADY,
  output logic [23:0] out_r_TDATA,
  output logic        out_r_TVALID,
  input  logic        out_r_TREADY,
  input  logic [5:0]  s_axi_control_AWADDR, s_axi_control_ARADDR,
  input  logic [31:0] s_axi_control_WDATA,
  input  logic        s_axi_control_AWVALID, s_axi_control_WVALID, s_axi_control_BREADY,
  input  logic        s_axi_control_ARVALID, s_axi_control_RREADY,
  output logic [31:0] s_axi_control_RDATA,
  output logic [1:0]  s_axi_control_BRESP,
  output logic        s_axi_control_AWREADY, s_axi_control_WREADY, s_axi_control_BVALID,
  output logic        s_axi_control_ARREADY, s_axi_control_RVALID
);
  logic [31:0] words [16], left;
  logic [23:0] gain, sum, runs;
  // Its run ends this many cycles after its last word, and only then does `ap_start` fall.
  logic [6:0]  epilogue;
  logic        is_running;
  wire writes = s_axi_control_AWVALID && s_axi_control_WVALID && !s_axi_control_BVALID;
  wire ap_start = words[0][0];
  assign {s_axi_control_AWREADY, s_axi_control_WREADY, interrupt} = {writes, writes, 1'b0};
  assign s_axi_control_ARREADY = !s_axi_control_RVALID;
  assign s_axi_control_RDATA = {29'd0, !is_running, 1'b0, ap_start};
  assign {out_r_TVALID, in_r_TREADY} = left != 0 ? {in_r_TVALID, out_r_TREADY} : 0;
  assign out_r_TDATA = in_r_TDATA * gain + sum;

  always_ff @(posedge ap_clk) begin
    s_axi_control_BVALID <= writes || s_axi_control_BVALID && !s_axi_control_BREADY;
    s_axi_control_RVALID <= s_axi_control_RVALID ? !s_axi_control_RREADY : s_axi_control_ARVALID;
    if (writes) begin
      words[s_axi_control_AWADDR[5:2]] <= s_axi_control_WDATA;
      s_axi_control_BRESP <= s_axi_control_AWADDR == 6'h10 && s_axi_control_WDATA == 13 ? 2 : 0;
    end
    if (ap_start && !is_running) begin
      {is_running, epilogue, gain, left} <= {1'b1, 7'd100, words[4][23:0], words[9]};
      {sum, runs} <= {{words[7][15:0], words[6][31:24]} + words[11][23:0] + runs, runs + 24'd1};
    end
    if (in_r_TVALID && in_r_TREADY) left <= left - 1;
    if (is_running && left == 0) epilogue <= epilogue - 1;
    if (is_running && epilogue == 0) {is_running, words[0][0]} <= 0;
    if (!ap_rst_n) begin
      {is_running, left, runs, s_axi_control_BVALID, s_axi_control_RVALID} <= 0;
      for (int i = 0; i < 16; i++) words[i] <= 0;
    end
  end
endmodule
