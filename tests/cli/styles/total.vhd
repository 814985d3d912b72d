-- Gives the running sum of the bytes. Only its code tells that its reset is active low.
library ieee;
use ieee.std_logic_1164.all;
use ieee.numeric_std.all;

entity Total is
  generic (Start_g : natural := 0);
  port (
    Clk, Reset                   : in  std_logic;
    In_Data                      : in  std_logic_vector(7 downto 0);
    In_Valid, In_Last, Out_Ready : in  std_logic;
    Out_Data                     : out std_logic_vector(7 downto 0);
    Out_Valid, Out_Last, In_Ready : out std_logic);
end entity;

architecture rtl of Total is
  signal Sum : unsigned(7 downto 0);
begin
  Out_Data <= std_logic_vector(Sum + unsigned(In_Data));
  Out_Valid <= In_Valid;
  Out_Last <= In_Last;
  In_Ready <= Out_Ready;

  process (Clk) begin
    if rising_edge(Clk) then
      if Reset = '0' then
        Sum <= to_unsigned(Start_g, 8);
      elsif In_Valid = '1' and Out_Ready = '1' then
        Sum <= Sum + unsigned(In_Data);
      end if;
    end if;
  end process;
end architecture;
