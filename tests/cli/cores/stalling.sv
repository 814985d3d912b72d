// In the style of a pipelined HLS function: each `ap_start` takes one word, and adds `offset` to it.
// While `ap_start` is high the pipeline moves only with new input, so it does not flush.
module stalling (
  input  logic        ap_clk, ap_rst_n, ap_start, ap_continue,
  output logic        ap_done, ap_ready,
  input  logic [11:0] offset,
  input  logic [15:0] a_TDATA,
  input  logic [1:0]  a_TKEEP,
  input  logic        a_TLAST, a_TVALID,
  output logic        a_TREADY,
  output logic [15:0] b_TDATA,
  output logic [1:0]  b_TKEEP,
  output logic        b_TLAST, b_TVALID,
  input  logic        b_TREADY
);
  logic [19:0] first, second;
  wire has_room = ap_continue && (!b_TVALID || b_TREADY), moves = has_room && (a_TVALID || !ap_start);
  assign a_TREADY = ap_start && has_room;
  assign {ap_ready, ap_done} = {a_TREADY && a_TVALID, b_TVALID && b_TREADY};

  always_ff @(posedge ap_clk) begin
    if (b_TREADY) b_TVALID <= 0;
    if (moves) begin
      first <= {ap_start, a_TLAST, a_TKEEP, a_TDATA + 16'(offset)};
      {second, b_TVALID, b_TLAST, b_TKEEP, b_TDATA} <= {first, second};
    end
    if (!ap_rst_n) {first, second, b_TVALID} <= 0;
  end
endmodule
