// Adds 1 to each byte, and has the flaw that its argument names.
module patient (
  input  logic       clk, rst,
  input  logic [7:0] s_axis_tdata, s_axis_tuser,
  input  logic       s_axis_tlast, s_axis_tvalid,
  output logic       s_axis_tready,
  output logic [7:0] m_axis_tdata,
  output logic       m_axis_tlast, m_axis_tvalid,
  input  logic       m_axis_tready
);
  localparam logic [7:0] OVERWRITES = 1, DROPS = 2, NEEDS_NO_GAP = 3, UNSET = 4, HANGS = 5, ASSERTS = 6;
  wire [7:0] flaw = s_axis_tuser;

  logic [7:0] taken, never_set;
  logic       had_gap;
  wire has_room = !m_axis_tvalid || m_axis_tready;
  wire takes = s_axis_tvalid && s_axis_tready;
  assign s_axis_tready = (has_room || flaw == OVERWRITES || (flaw == DROPS && !s_axis_tlast))
      && !(flaw == HANGS && taken == 3);

  always_ff @(posedge clk) begin
    if (m_axis_tready) m_axis_tvalid <= 0;
    if (takes && (has_room || flaw != DROPS)) begin
      {m_axis_tvalid, m_axis_tlast} <= {1'b1, s_axis_tlast};
      m_axis_tdata <= s_axis_tdata + 8'd1;
      if (flaw == NEEDS_NO_GAP && had_gap) m_axis_tdata <= 0;
      if (flaw == UNSET) m_axis_tdata <= never_set;
    end
    if (takes) taken <= taken + 1;
    if (takes && flaw == 255) never_set <= s_axis_tdata;
    if (takes && taken == 0 && !rst) $display("first byte at %0t", $time);
    if (taken != 0 && !s_axis_tvalid) had_gap <= 1;
    if (!rst) assert (flaw != ASSERTS || m_axis_tready || !m_axis_tvalid) else $fatal(1, "not taken");
    if (rst) {taken, had_gap, m_axis_tvalid} <= 0;
  end
endmodule
